// Loops along one axis of f32 or f64. No output may overlap the input. What a
// line gives does not depend on where in the tensor it lies.

#ifndef MLRT_KERNELS_SIMD_REDUCE_H_
#define MLRT_KERNELS_SIMD_REDUCE_H_

#include <cstdint>

namespace mlrt::internal::simd {

// Lines through the middle axis of a tensor of shape [outer, length, inner]:
// the first `width` of each outer index. Every size is at least 1.
struct Lines {
  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t width;
};

enum class LineOp : uint8_t {
  // These write [outer, inner].
  kSum,
  kProduct,
  kMin,
  kMax,
  // These write [outer, inner] of i64, and need a length that fits in i32. NaN
  // wins.
  kFirstMin,
  kFirstMax,
  kLastMin,
  kLastMax,
  // These write [outer, length, inner].
  kSoftmax,
  kLogSoftmax,
};

using LineLoop = void (*)(const void* x, void* out, const Lines& lines);

// The loop for the best target that this CPU has, and for that `inner`.
LineLoop FindLineLoop(LineOp op, bool is_f64, int64_t inner);

}  // namespace mlrt::internal::simd

#endif  // MLRT_KERNELS_SIMD_REDUCE_H_
