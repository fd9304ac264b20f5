// Elementwise loops over f32 or f64.

#ifndef MLRT_KERNELS_SIMD_ELEMENTWISE_H_
#define MLRT_KERNELS_SIMD_ELEMENTWISE_H_

#include "kernels/simd/vector_ops.h"
#include "runtime/op/loops.h"

namespace mlrt::internal::simd {

// The loops for the best target that this CPU has, as ElementLoop wants them.
UnaryLoop FindUnaryLoop(UnaryOp op, bool is_f64);
BinaryLoop FindBinaryLoop(BinaryOp op, bool is_f64, const Grid& grid,
                          bool is_only_grid);

}  // namespace mlrt::internal::simd

#endif  // MLRT_KERNELS_SIMD_ELEMENTWISE_H_
