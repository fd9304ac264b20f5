#ifndef MLRT_RUNTIME_BYTECODE_VERIFIER_H_
#define MLRT_RUNTIME_BYTECODE_VERIFIER_H_

#include "absl/status/status.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// Where in a module a fault lies. Either may be null.
struct FaultSite {
  const Function* function = nullptr;
  const Instruction* instruction = nullptr;
};

// Checks all that the interpreter takes for granted:
//
// - there is an entry function, with named inputs and outputs that are neither
//   futures nor promises;
// - each value is defined once, before its uses and in a region around them;
// - operands, attributes and calls have the types that their rules ask for,
//   and no value claims a more exact type than its rule gives;
// - on every path each promise is consumed once: by `set`, by `forward`, or as
//   an argument. None is carried, yielded, returned or an invariant.
//
// The error names the function and the instruction's location. If `site` is
// given they go there instead, for a caller that can show the source.
absl::Status Verify(const Module& module, FaultSite* site = nullptr);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BYTECODE_VERIFIER_H_
