// Binds the loops of the ops that take two operands.

#ifndef MLRT_KERNELS_BINARY_LOOPS_H_
#define MLRT_KERNELS_BINARY_LOOPS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/simd/elementwise.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

absl::Status BindBinaryLoop(PrepareContext& context, simd::BinaryLoop loop,
                            double nanos_per_element);
// The same, but the kernel first refuses a zero in operand 1, of integers.
absl::Status BindIntegerDivision(PrepareContext& context,
                                 simd::BinaryLoop loop);
// For `may_fail` of such a kernel.
bool MayDivideByZero(const RuleContext& context);
// For f32 and f64.
absl::Status BindBinaryVectorOp(PrepareContext& context, simd::BinaryOp op);

template <typename In, typename Out, Out (*kFunction)(In, In)>
void PlainBinaryLoop(const void* a, const void* b, void* out,
                     const simd::Grid& shared_grid) {
  const simd::Grid grid = shared_grid;  // No store can change a copy.
  const auto [a_steps, b_steps, unused] = grid.operands;
  Out* next = static_cast<Out*>(out);
  for (int64_t row = 0; row < grid.rows; ++row) {
    const In* a_row = static_cast<const In*>(a) + row * a_steps.row;
    const In* b_row = static_cast<const In*>(b) + row * b_steps.row;
    for (int64_t i = 0; i < grid.columns; ++i) {
      *next++ = kFunction(a_row[i * a_steps.column], b_row[i * b_steps.column]);
    }
  }
}

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_BINARY_LOOPS_H_
