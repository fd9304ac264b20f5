// The algebra of single ops, for the `fold` pass.

#ifndef MLRT_COMPILER_PASSES_SIMPLIFY_H_
#define MLRT_COMPILER_PASSES_SIMPLIFY_H_

#include <optional>

#include "compiler/passes/analysis.h"
#include "runtime/bytecode/module.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {

struct Simplification {
  bool changed = false;                // The op was rewritten in place.
  std::optional<ValueId> replacement;  // Its result is this value.
};

// The op's shape rule must accept its operands' types.
Simplification Simplify(const OpRegistry& ops, Function& function,
                        const Definitions& definitions, Instruction& op);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_PASSES_SIMPLIFY_H_
