// A tensor as a sequence of pieces along one axis. Joining and splitting
// tensors and lists all go through this.

#ifndef MLRT_KERNELS_SHAPE_PIECES_H_
#define MLRT_KERNELS_SHAPE_PIECES_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/common/copy.h"
#include "runtime/op/kernel.h"
#include "runtime/value/shape.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// Makes `joined` the shape of itself followed by `piece` along `axis`. Either
// may be partly known, but `joined` has a rank.
absl::Status AppendShape(Shape& joined, const Shape& piece, int axis);

// Steps through the pieces of a whole tensor, from the first to the last.
class PieceCursor {
 public:
  PieceCursor(DType dtype, const Shape& whole, int axis)
      : axis_(axis),
        num_runs_(whole.Product(0, axis)),
        step_bytes_(whole.Product(axis + 1, whole.rank()) *
                    static_cast<int64_t>(SizeOf(dtype))),
        stride_(whole[axis] * step_bytes_) {}

  // Whether each piece is one run of bytes in the whole.
  bool pieces_are_runs() const { return num_runs_ == 1; }

  // Passes over the next `length` places along the axis.
  void Skip(int64_t length) { offset_ += length * step_bytes_; }

  absl::Status Write(KernelHost& host, const Value& piece, std::byte* whole) {
    const int64_t bytes = piece.shape()[axis_] * step_bytes_;
    return Copy(host, whole + offset_, piece.data<std::byte>(), bytes,
                {num_runs_, bytes, stride_});
  }
  absl::Status Read(KernelHost& host, const std::byte* whole, Value& piece) {
    const int64_t bytes = piece.shape()[axis_] * step_bytes_;
    return Copy(host, piece.mutable_data<std::byte>(), whole + offset_, bytes,
                {num_runs_, stride_, bytes});
  }

 private:
  absl::Status Copy(KernelHost& host, std::byte* to, const std::byte* from,
                    int64_t bytes, const CopyAxis& runs) {
    offset_ += bytes;
    if (runs.count != 1 || bytes > kCopyTileBytes) {
      return CopyRuns(host, to, from, bytes, runs);
    }
    CopyRun(to, from, bytes);
    return absl::OkStatus();
  }

  int axis_;
  int64_t num_runs_;
  int64_t step_bytes_;
  int64_t stride_;
  int64_t offset_ = 0;
};

struct IntList;  // kernels/common/move_rules.h

// Checks that the known `sizes` add up to `length`, and returns what a -1 among
// them stands for. That is unknown if `length` is.
absl::StatusOr<int64_t> CheckPieceSizes(const IntList& sizes, int64_t length);

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_SHAPE_PIECES_H_
