// From the instructions of a verified function to a routine.

#ifndef MLRT_RUNTIME_NATIVE_LOWERING_H_
#define MLRT_RUNTIME_NATIVE_LOWERING_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/bytecode/module.h"
#include "runtime/native/routine.h"

namespace mlrt::internal::native {

struct LoweringRequest {
  const Function& function;
  const Instruction& candidate;
  // One for each port. Without them, it only tells whether a routine could be
  // made if the dimensions that the types leave open were 1, or the first
  // `rows`.
  absl::Span<const Value* const> values;
  absl::FunctionRef<absl::StatusOr<PackedOperands>(const Instruction&)> packed;
  CodeBudget* budget = nullptr;
  int64_t rows = 1;
};

// `routine` gets its ports even if this fails. An error names the obstacle.
absl::Status Lower(const LoweringRequest& request, Routine& routine);

// Whether the loop, or the op with a body, would become native on this
// processor, as far as its types tell.
absl::Status Explain(const Function& function, const Instruction& region,
                     int64_t rows = 1);

}  // namespace mlrt::internal::native

#endif  // MLRT_RUNTIME_NATIVE_LOWERING_H_
