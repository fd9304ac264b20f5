#ifndef MLRT_RUNTIME_VALUE_SHAPE_H_
#define MLRT_RUNTIME_VALUE_SHAPE_H_

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace mlrt::internal {

inline constexpr int kMaxRank = 8;
inline constexpr int64_t kUnknownDim = -1;
// Bounds every dimension, and the product of a shape's nonzero dimensions, so
// that strides, byte counts and sums of a few dimensions never overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

// The dimensions of a tensor. A tensor's own shape is always static; one that
// the compiler works out may have unknown dimensions or an unknown rank.
class Shape {
 public:
  Shape() = default;  // A scalar.
  Shape(std::initializer_list<int64_t> dims) {
    for (int64_t dim : dims) push_back(dim);
  }
  // For dimensions from outside: refuses negative ones and too many.
  static absl::StatusOr<Shape> From(absl::Span<const int64_t> dims);
  static Shape Unranked() {
    Shape shape;
    shape.rank_ = -1;
    return shape;
  }
  // `rank` unknown dimensions, or Unranked() if `rank` is negative.
  static Shape OfRank(int rank);

  bool has_rank() const { return rank_ >= 0; }
  int rank() const { return rank_; }  // -1 if unknown.
  bool is_scalar() const { return rank_ == 0; }
  bool is_static() const {
    return has_rank() && std::find(begin(), end(), kUnknownDim) == end();
  }
  // Whether the shape is within kMaxElements, as far as it is known.
  bool is_within_limit() const;

  int64_t operator[](int axis) const { return dims_[axis]; }
  int64_t& operator[](int axis) { return dims_[axis]; }
  int64_t back() const { return dims_[rank_ - 1]; }
  const int64_t* begin() const { return dims_; }
  const int64_t* end() const { return dims_ + std::max(rank_, 0); }
  absl::Span<const int64_t> dims() const {
    return absl::MakeConstSpan(begin(), end());
  }

  // The product of dimensions [first, last), or kUnknownDim if one is unknown.
  int64_t Product(int first, int last) const {
    int64_t product = 1;
    for (int axis = first; axis < last; ++axis) {
      if (dims_[axis] < 0) return kUnknownDim;
      product *= dims_[axis];
    }
    return product;
  }
  int64_t num_elements() const {
    return has_rank() ? Product(0, rank_) : kUnknownDim;
  }

  // These need a known rank, and the first two need it to be below kMaxRank.
  void push_back(int64_t dim) {
    assert(rank_ >= 0 && rank_ < kMaxRank);
    dims_[rank_++] = dim;
  }
  Shape WithAxis(int axis, int64_t dim) const;
  Shape WithoutAxis(int axis) const;

  // Whether every tensor that fits `other` also fits this shape.
  bool Covers(const Shape& other) const;
  // The most exact shape that covers both.
  static Shape Join(const Shape& a, const Shape& b);

  friend bool operator==(const Shape& a, const Shape& b) {
    return a.rank_ == b.rank_ && std::equal(a.begin(), a.end(), b.begin());
  }

  std::string ToString() const;  // "[]", "[2,?]" or "[*]".
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Shape& shape) {
    sink.Append(shape.ToString());
  }

 private:
  int rank_ = 0;
  int64_t dims_[kMaxRank] = {};
};

// An error if a tensor cannot have `rank` dimensions.
absl::Status CheckRank(int64_t rank);

// The error for a shape that is not within the limit.
absl::Status TooManyElements(const Shape& shape);

// Turns an axis in [-rank, rank) into one in [0, rank).
absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank);

// NumPy's broadcasting, for static and partly known shapes alike.
absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_VALUE_SHAPE_H_
