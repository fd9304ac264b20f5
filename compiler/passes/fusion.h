// What the `cluster` pass knows of the ops `fused` and `fused_rows`.

#ifndef MLRT_COMPILER_PASSES_FUSION_H_
#define MLRT_COMPILER_PASSES_FUSION_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/bytecode/module.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {

// The forms that one op, or several, could take as a fused op.
struct Fusion {
  static Fusion Of(const SymbolTable& symbols, const Function& function,
                   const Instruction& instruction);

  // Both together, if `second` reads the results of `first` that many times.
  static Fusion Join(const Fusion& first, const Fusion& second, int reads);

  bool is_possible() const { return is_small || is_elementwise || is_by_row; }

  // In the order of preference.
  bool is_small = false;        // `fused_rows`, on whole tensors.
  bool is_elementwise = false;  // `fused`.
  bool is_by_row = false;       // `fused_rows`, on each row.

  bool has_only_scalars = false;
  int num_ops = 0;
  int num_values = 0;  // Operands and steps, at most.
  int64_t bytes = 0;   // That the steps compute.
  int64_t row_bytes = 0;
};

// Whether each row of the op's result needs all of `operand`.
bool ReadsAllRows(const Function& function, const Instruction& op,
                  ValueId operand);

// One op that does the work of `members`, in their order, and gives those of
// their results that `is_wanted`.
Instruction Fuse(const OpRegistry& ops, Function& function,
                 const Fusion& fusion,
                 const std::vector<const Instruction*>& members,
                 absl::FunctionRef<bool(ValueId)> is_wanted);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_PASSES_FUSION_H_
