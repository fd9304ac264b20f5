// Elementwise loops over f32 or f64. No output may overlap an input.

#ifndef MLRT_KERNELS_SIMD_ELEMENTWISE_H_
#define MLRT_KERNELS_SIMD_ELEMENTWISE_H_

#include <cstdint>

#include "kernels/simd/vector_ops.h"

namespace mlrt::internal::simd {

// A dense block of results, and how each operand is laid over it.
struct Grid {
  // Elements from one row to the next, and from one column to the next.
  struct Steps {
    int32_t row;
    int32_t column;  // 0 or 1.
  };

  int32_t rows;  // Both are at least 1.
  int32_t columns;
  Steps operands[3];
};

using UnaryLoop = void (*)(const void* x, void* out, int64_t count);
using BinaryLoop = void (*)(const void* a, const void* b, void* out,
                            const Grid& grid);

// The loops for the best target that this CPU has.
UnaryLoop FindUnaryLoop(UnaryOp op, bool is_f64);
// It serves any grid that has the column steps of this one.
BinaryLoop FindBinaryLoop(BinaryOp op, bool is_f64, const Grid& grid);
// It serves only this very grid, and starts sooner on a short one.
BinaryLoop FindLoopForGrid(BinaryOp op, bool is_f64, const Grid& grid);

}  // namespace mlrt::internal::simd

#endif  // MLRT_KERNELS_SIMD_ELEMENTWISE_H_
