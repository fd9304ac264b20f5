#include "kernels/shape/pieces.h"

#include <cstdint>

#include "kernels/common/move_rules.h"
#include "runtime/base/status.h"

namespace mlrt::internal {

absl::Status AppendShape(Shape& joined, const Shape& piece, int axis) {
  if (!piece.has_rank()) {
    joined[axis] = kUnknownDim;
    return absl::OkStatus();
  }
  const auto refuse = [&] {
    return Invalid("cannot join shapes ", joined, " and ", piece,
                   " along axis ", axis);
  };
  if (piece.rank() != joined.rank()) return refuse();
  for (int i = 0; i < joined.rank(); ++i) {
    if (i == axis || piece[i] == kUnknownDim) continue;
    if (joined[i] == kUnknownDim) joined[i] = piece[i];
    if (joined[i] != piece[i]) return refuse();
  }
  if (joined[axis] == kUnknownDim || piece[axis] == kUnknownDim) {
    joined[axis] = kUnknownDim;
    return absl::OkStatus();
  }
  joined[axis] += piece[axis];
  if (joined[axis] <= kMaxElements) return absl::OkStatus();
  return TooManyElements(joined);
}

absl::StatusOr<int64_t> CheckPieceSizes(const IntList& sizes, int64_t length) {
  int64_t sum = 0;
  bool has_rest = false;
  for (int64_t i = 0; i < sizes.size; ++i) {
    const int64_t size = sizes[i];
    if (size == -1 && !has_rest) {
      has_rest = true;
    } else if (size < 0 || size > kMaxElements - sum) {
      return Invalid("piece ", i, " cannot have size ", size);
    } else {
      sum += size;
    }
  }
  if (length == kUnknownDim) return kUnknownDim;
  if (has_rest ? sum <= length : sum == length) return length - sum;
  return Invalid("the sizes add up to ", sum, ", but the axis has length ",
                 length);
}

}  // namespace mlrt::internal
