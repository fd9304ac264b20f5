#ifndef MLRT_COMPILER_TEXT_FILL_ALLOWANCE_H_
#define MLRT_COMPILER_TEXT_FILL_ALLOWANCE_H_

#include <cstdint>

#include "runtime/value/dtype.h"

namespace mlrt::internal {
// A literal such as `f32[1000,1000] 0` takes far more memory than text, so one
// file may have only so much of them. The parser refuses more, and the printer
// spells the rest out.
class FillAllowance {
 public:
  static constexpr int64_t kMostBytes = int64_t{256} << 20;

  // Counts a literal that repeats one element, if there is room for it.
  bool TryTake(DType dtype, int64_t num_elements) {
    if (num_elements <= kMostFreeElements) return true;
    const int64_t bytes = num_elements * static_cast<int64_t>(SizeOf(dtype));
    if (bytes > left_) return false;
    left_ -= bytes;
    return true;
  }

 private:
  static constexpr int64_t kMostFreeElements = 64;

  int64_t left_ = kMostBytes;
};

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_TEXT_FILL_ALLOWANCE_H_
