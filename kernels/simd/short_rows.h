// Loops over rows of a few whole vectors spend most of their time on loop
// control, unless the compiler knows the length.

#ifndef MLRT_KERNELS_SIMD_SHORT_ROWS_H_
#define MLRT_KERNELS_SIMD_SHORT_ROWS_H_

#include <cstdint>

// Runs the statements with `length` as a compile-time constant if it is 1, 2 or
// 4 vectors of `lanes` elements. It is a macro so that they keep their SIMD
// target.
#define MLRT_UNROLL_SHORT_ROWS(length, lanes, ...) \
  if ((length) == 2 * (lanes)) {                   \
    constexpr int64_t length = 2 * (lanes);        \
    __VA_ARGS__;                                   \
  } else if ((length) == 4 * (lanes)) {            \
    constexpr int64_t length = 4 * (lanes);        \
    __VA_ARGS__;                                   \
  } else if ((length) == (lanes)) {                \
    constexpr int64_t length = (lanes);            \
    __VA_ARGS__;                                   \
  } else {                                         \
    __VA_ARGS__;                                   \
  }

#endif  // MLRT_KERNELS_SIMD_SHORT_ROWS_H_
