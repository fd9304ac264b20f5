// Copying bytes: short runs without a call, strided ones by a plan, and large
// ones on all threads.

#ifndef MLRT_KERNELS_COMMON_COPY_H_
#define MLRT_KERNELS_COMMON_COPY_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "absl/status/status.h"
#include "kernels/common/work_ranges.h"
#include "runtime/op/kernel.h"
#include "runtime/value/shape.h"

namespace mlrt::internal {

// The bytes that one tile of a large copy writes: 10 to 100 microseconds.
inline constexpr int64_t kCopyTileBytes = int64_t{256} << 10;

// Each of these copies one run of bytes, of the lengths that it is made for.
template <int64_t kBytes>
struct ExactCopier {
  void operator()(std::byte* to, const std::byte* from, int64_t) const {
    std::memcpy(to, from, kBytes);
  }
};
template <int64_t kHalf>  // From kHalf to 2 * kHalf bytes.
struct OverlappingCopier {
  void operator()(std::byte* to, const std::byte* from, int64_t bytes) const {
    std::memcpy(to, from, kHalf);
    std::memcpy(to + bytes - kHalf, from + bytes - kHalf, kHalf);
  }
};
struct AnyCopier {
  void operator()(std::byte* to, const std::byte* from, int64_t bytes) const {
    std::copy_n(from, bytes, to);
  }
};

// Calls `visit` with the fastest copier for runs of `bytes`.
template <typename Visitor>
[[gnu::always_inline]] inline auto VisitCopier(int64_t bytes, Visitor visit) {
  if (bytes > 128 || bytes == 0) return visit(AnyCopier());
  if (bytes > 64) return visit(OverlappingCopier<64>());
  if (bytes > 32) return visit(OverlappingCopier<32>());
  if (bytes > 16) return visit(OverlappingCopier<16>());
  if (bytes > 8) return visit(OverlappingCopier<8>());
  if (bytes == 8) return visit(ExactCopier<8>());
  if (bytes == 4) return visit(ExactCopier<4>());
  if (bytes > 4) return visit(OverlappingCopier<4>());
  if (bytes > 1) return visit(OverlappingCopier<2>());
  return visit(ExactCopier<1>());
}

inline void CopyRun(std::byte* to, const std::byte* from, int64_t bytes) {
  VisitCopier(bytes, [=](auto copy) { copy(to, from, bytes); });
}

// Calls `range(begin, end)` for ranges that cover `count` items, in parallel if
// the items have enough bytes.
template <typename Function>
absl::Status ForEachRange(KernelHost& host, int64_t count, int64_t item_bytes,
                          const Function& range) {
  if (count == 0 || item_bytes == 0) return absl::OkStatus();
  if (count * item_bytes <= kCopyTileBytes) {
    range(0, count);
    return absl::OkStatus();
  }
  const int64_t step = std::max<int64_t>(kCopyTileBytes / item_bytes, 1);
  return host.ParallelFor(CeilDiv(count, step), [&](int64_t tile) {
    range(tile * step, std::min(count, (tile + 1) * step));
  });
}

// One axis of a copy. The strides are in bytes.
struct CopyAxis {
  int64_t count = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

// Copies `runs.count` runs of `run_bytes` each.
absl::Status CopyRuns(KernelHost& host, std::byte* to, const std::byte* from,
                      int64_t run_bytes, const CopyAxis& runs);

// Writes the element of `bytes` at `from` to `count` places from `to` on.
void FillRuns(std::byte* to, const std::byte* from, int64_t bytes,
              int64_t count);

// A copy between two strided layouts. It merges axes as they are added, so that
// it moves runs that are as long as they can be.
class StridedCopy {
 public:
  explicit StridedCopy(int64_t element_bytes)
      : run_bytes_(element_bytes), total_bytes_(element_bytes) {}

  // Adds an axis outside those that it has.
  void AddOuterAxis(const CopyAxis& axis);
  // The same for a destination that is dense.
  void AddOuterAxis(int64_t count, int64_t from_stride) {
    AddOuterAxis({count, from_stride, total_bytes_});
  }

  absl::Status Run(KernelHost& host, std::byte* to,
                   const std::byte* from) const;
  // Binds a kernel that makes result 0 from the bytes of operand 0, whose first
  // element to be copied is at `byte_offset`.
  absl::Status Bind(PrepareContext& context, int64_t byte_offset = 0) const;

 private:
  static constexpr int kMaxAxes = 2 * kMaxRank;  // `tile` has two for each.

  void CopyBox(int rank, std::byte* to, const std::byte* from) const;
  absl::Status RunInTiles(KernelHost& host, std::byte* to,
                          const std::byte* from) const;

  int64_t run_bytes_;
  int64_t total_bytes_;
  int rank_ = 0;
  // Whether the destination is dense along axis 0 and the source along axis 1.
  bool transposes_ = false;
  CopyAxis axes_[kMaxAxes];  // Innermost first.
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_COMMON_COPY_H_
