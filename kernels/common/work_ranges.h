// Splits a long kernel into ranges, so that it can be shared and stopped.

#ifndef MLRT_KERNELS_COMMON_WORK_RANGES_H_
#define MLRT_KERNELS_COMMON_WORK_RANGES_H_

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

constexpr int64_t CeilDiv(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

// `count` items of work that each take about `nanos_per_item`.
class WorkRanges {
 public:
  WorkRanges(int64_t count, double nanos_per_item)
      : count_(count), range_size_(count) {
    if (count * nanos_per_item < 2 * kRangeNanos) return;
    range_size_ = std::max<int64_t>(1, kRangeNanos / nanos_per_item);
    // Two threads should not write to one cache line.
    if (range_size_ > 256) range_size_ -= range_size_ % 64;
  }

  bool is_split() const { return range_size_ < count_; }

  // Calls `visit(begin, end)` for each range, maybe on several threads.
  absl::Status ForEach(KernelHost& host,
                       absl::FunctionRef<void(int64_t, int64_t)> visit) const {
    if (!is_split()) {
      if (count_ > 0) visit(0, count_);
      return absl::OkStatus();
    }
    return host.ParallelFor((count_ - 1) / range_size_ + 1, [&](int64_t range) {
      const int64_t begin = range * range_size_;
      visit(begin, std::min(begin + range_size_, count_));
    });
  }

 private:
  // Several times the cost of a hand-over to another thread.
  static constexpr double kRangeNanos = 4096;

  int64_t count_;
  int64_t range_size_;
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_COMMON_WORK_RANGES_H_
