#include "kernels/common/copy.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/common/work_ranges.h"

namespace mlrt::internal {
namespace {

// A transpose reads from this many cache lines at a time, and uses each of them
// up before it goes on.
constexpr int64_t kTransposedColumns = 16;
constexpr int64_t kTransposedColumnsPerTile = 256;

template <typename Copier>
void CopyPlaneWith(std::byte* to, const std::byte* from, int64_t run_bytes,
                   CopyAxis columns, CopyAxis rows) {
  for (int64_t row = 0; row < rows.count; ++row) {
    std::byte* target = to + row * rows.to_stride;
    const std::byte* source = from + row * rows.from_stride;
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns.count; ++column) {
      Copier()(target + column * columns.to_stride,
               source + column * columns.from_stride, run_bytes);
    }
  }
}

void CopyPlane(std::byte* to, const std::byte* from, int64_t run_bytes,
               const CopyAxis& columns, const CopyAxis& rows = {}) {
  VisitCopier(run_bytes, [&]<typename Copier>(Copier) {
    CopyPlaneWith<Copier>(to, from, run_bytes, columns, rows);
  });
}

}  // namespace

absl::Status CopyRuns(KernelHost& host, std::byte* to, const std::byte* from,
                      int64_t run_bytes, const CopyAxis& runs) {
  if (run_bytes == 0) return absl::OkStatus();
  if (runs.count * run_bytes <= kCopyTileBytes) {
    CopyPlane(to, from, run_bytes, runs);
    return absl::OkStatus();
  }
  StridedCopy copy(run_bytes);
  copy.AddOuterAxis(runs);
  return copy.Run(host, to, from);
}

void FillRuns(std::byte* to, const std::byte* from, int64_t bytes,
              int64_t count) {
  // After a few, whole groups of what is written already are copied at once.
  constexpr int64_t kGroup = 64;
  CopyPlane(to, from, bytes, {std::min(count, kGroup), 0, bytes});
  for (int64_t done = kGroup; done < count; done += kGroup) {
    CopyRun(to + done * bytes, to, std::min(kGroup, count - done) * bytes);
  }
}

void StridedCopy::AddOuterAxis(const CopyAxis& axis) {
  total_bytes_ *= axis.count;
  if (axis.count == 1 || total_bytes_ == 0) return;
  if (rank_ == 0) {
    if (axis.from_stride == run_bytes_ && axis.to_stride == run_bytes_) {
      run_bytes_ *= axis.count;
      return;
    }
  } else if (CopyAxis& inner = axes_[rank_ - 1];
             axis.from_stride == inner.count * inner.from_stride &&
             axis.to_stride == inner.count * inner.to_stride) {
    inner.count *= axis.count;
    return;
  }
  axes_[rank_++] = axis;
  if (rank_ > 1 && axis.from_stride == run_bytes_ &&
      std::cmp_less(run_bytes_, kAlignment) && axes_[0].from_stride != 0) {
    std::swap(axes_[1], axes_[rank_ - 1]);
    transposes_ = true;
  }
}

void StridedCopy::CopyBox(int rank, std::byte* to,
                          const std::byte* from) const {
  const CopyAxis& columns = axes_[0];
  const bool fills =
      columns.from_stride == 0 && columns.to_stride == run_bytes_;
  if (rank > (fills ? 1 : 2)) {
    const CopyAxis& outer = axes_[rank - 1];
    for (int64_t i = 0; i < outer.count; ++i) {
      CopyBox(rank - 1, to + i * outer.to_stride, from + i * outer.from_stride);
    }
  } else if (fills) {
    FillRuns(to, from, run_bytes_, columns.count);
  } else if (transposes_) {
    for (int64_t i = 0; i < columns.count; i += kTransposedColumns) {
      CopyAxis block = columns;
      block.count = std::min(kTransposedColumns, columns.count - i);
      CopyPlane(to + i * columns.to_stride, from + i * columns.from_stride,
                run_bytes_, block, axes_[1]);
    }
  } else {
    CopyPlane(to, from, run_bytes_, columns, axes_[1]);
  }
}

absl::Status StridedCopy::RunInTiles(KernelHost& host, std::byte* to,
                                     const std::byte* from) const {
  // A tile is a box, which takes as much of each axis as it has room for.
  const int64_t run_step = std::min(run_bytes_, kCopyTileBytes);
  const int64_t run_tiles = CeilDiv(run_bytes_, run_step);
  int64_t steps[kMaxAxes];
  int64_t tiles[kMaxAxes];
  int64_t num_tiles = run_tiles;
  int64_t room = kCopyTileBytes / run_step;
  for (int i = 0; i < rank_; ++i) {
    const int64_t most =
        i == 0 && transposes_ ? kTransposedColumnsPerTile : room;
    steps[i] = std::min(axes_[i].count, most);
    tiles[i] = (axes_[i].count + steps[i] - 1) / steps[i];
    room /= steps[i];
    num_tiles *= tiles[i];
  }
  return host.ParallelFor(num_tiles, [&](int64_t tile) {
    StridedCopy box = *this;
    int64_t from_offset = tile % run_tiles * run_step;
    int64_t to_offset = from_offset;
    box.run_bytes_ = std::min(run_step, run_bytes_ - from_offset);
    tile /= run_tiles;
    for (int i = 0; i < rank_; tile /= tiles[i++]) {
      const int64_t first = tile % tiles[i] * steps[i];
      box.axes_[i].count = std::min(steps[i], axes_[i].count - first);
      from_offset += first * axes_[i].from_stride;
      to_offset += first * axes_[i].to_stride;
    }
    box.CopyBox(rank_, to + to_offset, from + from_offset);
  });
}

absl::Status StridedCopy::Run(KernelHost& host, std::byte* to,
                              const std::byte* from) const {
  if (total_bytes_ > kCopyTileBytes) return RunInTiles(host, to, from);
  if (total_bytes_ > 0) CopyBox(rank_, to, from);
  return absl::OkStatus();
}

absl::Status StridedCopy::Bind(PrepareContext& context,
                               int64_t byte_offset) const {
  if (total_bytes_ == 0) return context.BindNothing();
  if (rank_ == 0) return context.BindBytesOfOperand(byte_offset);
  return context.Bind([copy = *this, byte_offset](KernelCall& call) {
    return copy.Run(call.host(), call.out<std::byte>(),
                    call.in<std::byte>(0) + byte_offset);
  });
}

}  // namespace mlrt::internal
