// Applies the ops' batching rules (see Batching in runtime/op/op_def.h).

#ifndef MLRT_COMPILER_PASSES_BATCHING_H_
#define MLRT_COMPILER_PASSES_BATCHING_H_

#include "absl/functional/function_ref.h"
#include "compiler/ir/builder.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// Whether one call of `op` can serve many iterations, given which of its
// operands differ between them. Those must have the same shape in each.
bool CanBatch(const Function& function, const Instruction& op,
              absl::FunctionRef<bool(ValueId)> varies);

// Adds that call. `block_of` gives a varying operand's values as the rows of
// one tensor, and `block_size` is their number. The results are such blocks
// too.
ValueIds EmitBatched(Builder& b, const Instruction& op,
                     absl::FunctionRef<bool(ValueId)> varies,
                     absl::FunctionRef<ValueId(ValueId)> block_of,
                     ValueId block_size);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_PASSES_BATCHING_H_
