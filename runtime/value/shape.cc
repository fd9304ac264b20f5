#include "runtime/value/shape.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/strings/str_join.h"
#include "runtime/base/status.h"

namespace mlrt::internal {

absl::StatusOr<Shape> Shape::From(absl::Span<const int64_t> dims) {
  MLRT_RETURN_IF_ERROR(CheckRank(std::ssize(dims)));
  Shape shape;
  for (int64_t dim : dims) {
    if (dim < 0) {
      return Invalid("shape [", absl::StrJoin(dims, ","),
                     "] has a negative dimension");
    }
    shape.push_back(dim);
  }
  if (!shape.is_within_limit()) {
    return TooManyElements(shape);
  }
  return shape;
}

Shape Shape::OfRank(int rank) {
  if (rank < 0) return Unranked();
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(kUnknownDim);
  return shape;
}

bool Shape::is_within_limit() const {
  int64_t product = 1;
  for (int64_t dim : *this) {
    if (dim < kUnknownDim) return false;
    if (dim > 0 && __builtin_mul_overflow(product, dim, &product)) return false;
  }
  return product <= kMaxElements;
}

Shape Shape::WithAxis(int axis, int64_t dim) const {
  Shape shape = *this;
  shape.push_back(dim);
  std::rotate(shape.dims_ + axis, shape.dims_ + rank_, shape.dims_ + rank_ + 1);
  return shape;
}

Shape Shape::WithoutAxis(int axis) const {
  Shape shape;
  for (int i = 0; i < rank_; ++i) {
    if (i != axis) shape.push_back(dims_[i]);
  }
  return shape;
}

bool Shape::Covers(const Shape& other) const {
  return Join(*this, other) == *this;
}

Shape Shape::Join(const Shape& a, const Shape& b) {
  if (a.rank_ != b.rank_) return Unranked();
  Shape joined = a;
  for (int axis = 0; axis < a.rank_; ++axis) {
    if (a[axis] != b[axis]) joined[axis] = kUnknownDim;
  }
  return joined;
}

std::string Shape::ToString() const {
  if (!has_rank()) return "[*]";
  const auto format = [](std::string* text, int64_t dim) {
    text->append(dim == kUnknownDim ? "?" : absl::StrCat(dim));
  };
  return absl::StrCat("[", absl::StrJoin(dims(), ",", format), "]");
}

absl::Status CheckRank(int64_t rank) {
  if (rank <= kMaxRank) return absl::OkStatus();
  return Invalid("rank ", rank, " is above the limit of ", kMaxRank);
}

absl::Status TooManyElements(const Shape& shape) {
  return Invalid("shape ", shape, " has more than 2^48 elements");
}

absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return Invalid("axis ", axis, " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::Unranked();
  const bool a_is_longer = a.rank() >= b.rank();
  Shape result = a_is_longer ? a : b;
  const Shape& shorter = a_is_longer ? b : a;
  const int offset = result.rank() - shorter.rank();
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& dim = result[offset + axis];
    const int64_t other = shorter[axis];
    if (other == dim || other == 1) continue;
    if (dim == 1 || dim == kUnknownDim) {
      dim = other;
    } else if (other != kUnknownDim) {
      return Invalid("shapes ", a, " and ", b, " do not broadcast");
    }
  }
  return result;
}

}  // namespace mlrt::internal
