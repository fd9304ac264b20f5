// The ops that cut tensors.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "compiler/tensorflow/node.h"
#include "compiler/tensorflow/slicing.h"

namespace mlrt::internal::tensorflow {
namespace {

constexpr int kMostIndices = 32;  // The bits of a mask.

// The indices of a StridedSlice.
class Indices {
 public:
  explicit Indices(Node& node) : node_(node) {}

  bool Is(std::string_view mask, int i) const {
    return (node_.Int(mask, 0) >> i & 1) != 0;
  }
  Expr Part(int input, int i) const {
    return node_.Element(node_.input(input), i);
  }

  // Index `i`, which is one number.
  Expr Single(int i) const {
    const Expr step = Part(3, i);
    const Value constant = step.builder().constant(step.id());
    if (!constant.is_none() && IsInteger(constant.dtype()) &&
        constant.IntAt(0) > 0)
      return Part(1, i);
    return Require(Part(1, i), Op("greater", {step, 0}),
                   "the stride of a single index must be positive");
  }

  // Applies index `i`, which is a range, to `axis`.
  Expr Cut(Expr x, int i, int64_t axis) const {
    const Expr given_step = Part(3, i);
    const Value constant = x.builder().constant(given_step.id());
    const int64_t known_step =
        constant.is_none() || !IsInteger(constant.dtype()) ? 0
                                                           : constant.IntAt(0);
    const bool from_start = Is("begin_mask", i);
    const bool to_end = Is("end_mask", i);
    if (from_start && to_end && known_step == 1) return x;
    const Expr step = Cast(given_step, DType::kI64);
    const auto by_direction = [&](int64_t forwards, int64_t backwards) {
      if (known_step != 0) return x.Int(known_step > 0 ? forwards : backwards);
      return Op("where",
                {Op("greater", {step, 0}), x.Int(forwards), x.Int(backwards)});
    };
    const Expr begin =
        from_start ? by_direction(0, kToTheEnd) : Cast(Part(1, i), DType::kI64);
    Expr end = to_end ? by_direction(kToTheEnd, -kToTheEnd - 1)
                      : Cast(Part(2, i), DType::kI64);
    if (!from_start && known_step <= 0) {
      // Going backwards from before the start gives nothing, where our op would
      // give element 0.
      const Expr is_empty = Op("and", {Op("less", {step, 0}),
                                       Op("less", {begin, 0 - Dim(x, axis)})});
      end = Op("where", {is_empty, 0, end});
    }
    return Op("slice",
              {x, Vector({begin}), Vector({end}), Ints{axis}, Vector({step})});
  }

 private:
  Node& node_;
};

void LowerStridedSlice(Node& node) {
  node.Return(StridedSlice(node, node.input(0)));
}

void LowerStridedSliceUpdate(Node& node) {
  node.Return(UpdateStridedSlice(node, node.input(0), node.input(4)));
}

void LowerStridedSliceGrad(Node& node) {
  const Expr zeros = Fill(node, node.input(0), ZeroLike(node.input(4)));
  node.Return(UpdateStridedSlice(
      node, zeros, WithShapeOf(node.input(4), StridedSlice(node, zeros))));
}

// A size of -1 takes all that is left.
void LowerSlice(Node& node) {
  const Expr x = node.input(0);
  const Expr shape = ShapeOf(x);
  const Expr begin = WithShapeOf(Cast(node.input(1), DType::kI64), shape);
  const Expr size = WithShapeOf(Cast(node.input(2), DType::kI64), shape);
  const Expr end = Op("where", {Op("equal", {size, -1}), shape, begin + size});
  const Expr fits = Op("and", {Op("and", {Op("less_equal", {0, begin}),
                                          Op("less_equal", {begin, end})}),
                               Op("less_equal", {end, shape})});
  const Expr checked =
      Require(end, Op("reduce_min", {fits}), "the slice is out of range");
  Shape known = node.KnownShape(node.input(2));
  const Shape starts = node.KnownShape(node.input(1));
  const Value sizes = x.builder().constant(node.input(2).id());
  for (int axis = 0; sizes.is_tensor() && starts.rank() == known.rank() &&
                     axis < known.rank();
       ++axis) {
    if (sizes.IntAt(axis) == -1 && starts[axis] >= 0 &&
        x.known_dim(axis) >= starts[axis])
      known[axis] = x.known_dim(axis) - starts[axis];
  }
  node.Return(WithShape(Op("slice", {x, begin, checked}), known));
}

void LowerSplit(Node& node) {
  const std::optional<int64_t> axis = node.ConstantInt(0);
  if (!axis) return;
  const int parts = node.Count("num_split");
  Expr x = node.input(1);
  if (x.known_dim(*axis) == kUnknownDim || x.known_dim(*axis) % parts != 0) {
    x = Require(x, Op("equal", {Op("mod", {Dim(x, *axis), x.Int(parts)}), 0}),
                "the axis does not split evenly");
  }
  node.Return(Split(x, parts, *axis));
}

void LowerSplitV(Node& node) {
  const std::optional<int64_t> axis = node.ConstantInt(2);
  if (axis)
    node.Return(MultiOp("split", node.Count("num_split"),
                        {node.input(0), node.input(1)}, {{"axis", *axis}}));
}

void LowerUnpack(Node& node) {
  if (node.Int("num") == 0) return;
  const int64_t axis = node.Int("axis", 0);
  const int count = node.Count("num");
  const Expr x = Require(node.input(0),
                         SameSize(Dim(node.input(0), axis), node.Int64(count)),
                         "the axis does not have `num` elements");
  Exprs rows;
  for (int i = 0; i < count; ++i) rows.push_back(Gather(x, x.Int(i), axis));
  node.Return(rows);
}

constexpr Lowering kLowerings[] = {
    {"Slice", LowerSlice},
    {"Split", LowerSplit},
    {"SplitV", LowerSplitV},
    {"StridedSlice", LowerStridedSlice},
    {"StridedSliceGrad", LowerStridedSliceGrad},
    {"TensorStridedSliceUpdate", LowerStridedSliceUpdate},
    {"Unpack", LowerUnpack},
};

}  // namespace

// The indices before an ellipsis count axes from the front and those after it
// from the back, so the rank need not be known.
Expr StridedSlice(Node& node, Expr x) {
  const int64_t count =
      std::max({node.input(1).known_dim(0), node.input(2).known_dim(0),
                node.input(3).known_dim(0)});
  if (count == kUnknownDim || count > kMostIndices) {
    node.Refuse("a strided slice with an unknown number of indices");
    return x;
  }
  const auto ellipses = static_cast<uint32_t>(node.Int("ellipsis_mask", 0));
  if (std::popcount(ellipses) > 1) node.Fail("it has more than one ellipsis");
  const int ellipsis =
      std::min(std::countr_zero(ellipses), static_cast<int>(count));
  const Indices indices(node);
  int num_axes = 0;
  for (int i = 0; i < count; ++i)
    num_axes += i != ellipsis && !indices.Is("new_axis_mask", i) ? 1 : 0;
  x = WithRankAtLeast(x, num_axes);
  Ints new_axes;
  for (const int direction : {1, -1}) {
    int64_t axis = direction == 1 ? 0 : -1;  // In `x`, as far as it is cut.
    int64_t result_axis = axis;
    for (int i = direction == 1 ? 0 : static_cast<int>(count) - 1;
         direction * i < direction * ellipsis; i += direction) {
      if (indices.Is("new_axis_mask", i)) {
        new_axes.push_back(result_axis);
        result_axis += direction;
        continue;
      }
      if (indices.Is("shrink_axis_mask", i)) {
        x = Gather(x, indices.Single(i), axis);
      } else {
        x = indices.Cut(x, i, axis);
        axis += direction;
        result_axis += direction;
      }
    }
  }
  return new_axes.empty() ? x : Op("unsqueeze", {x, new_axes});
}

// Slicing the positions of the elements shows where the new ones go.
Expr UpdateStridedSlice(Node& node, Expr x, Expr value) {
  const Expr shape = ShapeOf(x);
  const Expr positions = StridedSlice(
      node, WithShape(Reshape(Iota(Size(x)), shape), x.type().shape));
  const Expr flat =
      Op("scatter_elements",
         {Reshape(x, Ints{-1}), Reshape(positions, Ints{-1}),
          Reshape(
              WithShapeOf(Op("expand", {value, ShapeOf(positions)}), positions),
              Ints{-1})});
  return WithShape(Reshape(flat, shape), x.type().shape);
}

Lowerings SliceLowerings() { return kLowerings; }

}  // namespace mlrt::internal::tensorflow
