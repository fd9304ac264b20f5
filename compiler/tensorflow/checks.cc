#include "compiler/tensorflow/checks.h"

#include "absl/strings/str_cat.h"

namespace mlrt::internal::tensorflow {

Expr WithShape(Expr x, const Shape& shape) {
  if (shape.Covers(x.type().shape)) return x;
  return Op("ensure_shape", {x}, {{"shape", Ints(shape.begin(), shape.end())}});
}

Expr WithRankAtLeast(Expr x, int rank) {
  if (rank <= 0 || x.rank() >= rank) return x;
  return Require(
      x, Op("greater_equal", {Rank(x), x.Int(rank)}),
      absl::StrCat("the tensor must have a rank of at least ", rank));
}

Expr WithShapeOf(Expr x, Expr other) {
  if (x.id() == other.id()) return x;
  if (x.rank() < 0 || x.rank() != other.rank())
    return Op("match_shape", {x, other});
  Ints unproven;
  for (int axis = -x.rank(); axis < 0; ++axis) {
    if (x.known_dim(axis) == kUnknownDim ||
        x.known_dim(axis) != other.known_dim(axis))
      unproven.push_back(axis);
  }
  if (unproven.empty()) return x;
  return Op("match_shape", {x, other}, {{"last_axes", unproven}});
}

Expr WithDims(Expr x, Expr dims) {
  const Expr own = WithShapeOf(ShapeOf(x), dims);
  return RequireAll(x, Op("equal", {own, Cast(dims, DType::kI64)}),
                    "the shapes of the inputs do not fit");
}

Expr RequireAll(Expr x, Expr conditions, std::string_view message) {
  return Require(
      x, conditions.rank() == 0 ? conditions : Op("reduce_min", {conditions}),
      message);
}

Expr NotNegative(Expr x, std::string_view what) {
  const Expr least = x.rank() == 0 ? x : Op("reduce_min", {x});
  return Require(x, Op("greater_equal", {least, 0}),
                 absl::StrCat(what, " is negative"));
}

Exprs AlignedShapes(Expr a, Expr b) {
  Exprs shapes = {WithRank(a, 1), WithRank(b, 1)};
  const Expr rank = Op("max", {Size(a), Size(b)});
  for (Expr& shape : shapes)
    shape = Op("pad", {shape, Vector({rank - Size(shape), 0}), shape.Like(1)});
  return shapes;
}

Expr Broadcastable(const Exprs& shapes) {
  const Expr has_one =
      Op("or", {Op("equal", {shapes[0], 1}), Op("equal", {shapes[1], 1})});
  return Op("reduce_min",
            {Op("or", {has_one, Op("equal", {shapes[0], shapes[1]})})});
}

Expr OneForEach(Expr vector, Expr x, int64_t axis) {
  vector = WithRank(vector, 1);
  if (x.known_dim(axis) != kUnknownDim) {
    vector = WithShape(vector, {x.known_dim(axis)});
  } else {
    vector = Require(vector, SameSize(Dim(vector, 0), Dim(x, axis)),
                     "the vector does not have the length of its axis");
  }
  return AlongAxis(vector, x, axis);
}

}  // namespace mlrt::internal::tensorflow
