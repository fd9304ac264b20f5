// What the ops that work along an axis share.

#ifndef MLRT_KERNELS_COMMON_LINES_H_
#define MLRT_KERNELS_COMMON_LINES_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/simd/reduce.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

// Rough nanoseconds for a vector loop to take in one element.
inline constexpr double kFoldNanos = 0.125;

// Every line along `axis` of a static shape.
inline simd::Lines LinesAlong(const Shape& shape, int axis) {
  const int64_t inner = shape.Product(axis + 1, shape.rank());
  return {shape.Product(0, axis), shape[axis], inner, inner};
}

// A loop and all the lines that it is to visit.
struct LinePass {
  // Shares a long pass among threads.
  absl::Status Run(KernelHost& host, const void* x, void* out) const;

  // Whether a run could not be stopped soon enough within a line.
  bool has_long_lines() const;

  // Cuts long lines into pieces, and checks for a stop before each. A piece has
  // the elements from `first` on, of all the lines at one outer index.
  absl::Status ForEachPiece(
      KernelHost& host, bool from_the_end,
      absl::FunctionRef<absl::Status(int64_t outer, int64_t first,
                                     const LinePass& piece)>
          visit) const;

  // Run() for a reduction that may be applied again to its own results, whether
  // or not its lines are long.
  absl::Status RunInPieces(KernelCall& call, const void* x, void* out) const;

  simd::LineLoop loop;
  simd::Lines lines;
  double nanos_per_element;
  DType in_dtype;
  DType out_dtype;
  bool keeps_length = false;  // Otherwise each line gives one element.
};

// Binds a kernel that makes the pass from operand 0 to result 0.
absl::Status BindLinePass(PrepareContext& context, const LinePass& pass);

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_COMMON_LINES_H_
