// The ops that only gradients use.

#include "compiler/tensorflow/node.h"

namespace mlrt::internal::tensorflow {
namespace {

// Of an op's result `y`, and the gradient `dy` of that.
template <Expr (*kFormula)(Expr y, Expr dy)>
void LowerFromResult(Node& node) {
  node.Return(
      kFormula(WithShapeOf(node.input(0), node.input(1)), node.input(1)));
}

Expr TanhGrad(Expr y, Expr dy) { return dy * (1 - y * y); }
Expr SigmoidGrad(Expr y, Expr dy) { return dy * y * (1 - y); }
Expr SqrtGrad(Expr y, Expr dy) { return UnlessZero(dy, dy * 0.5 / y); }
Expr RsqrtGrad(Expr y, Expr dy) {
  return UnlessZero(dy, dy * -0.5 * y * y * y);
}
Expr ReciprocalGrad(Expr y, Expr dy) { return UnlessZero(dy, dy * -1 * y * y); }

void LowerReluGrad(Node& node) {
  const Expr x = WithShapeOf(node.input(1), node.input(0));
  node.Return(node.input(0) * Cast(Op("greater", {x, 0}), x.dtype()));
}

void LowerSoftplusGrad(Node& node) {
  node.Return(node.input(0) *
              Op("sigmoid", {WithShapeOf(node.input(1), node.input(0))}));
}

void LowerBiasAddGrad(Node& node) {
  const Expr dy = WithRankAtLeast(node.input(0), 2);
  const Expr x = MoveAxis(
      dy, node.OneOf("data_format", {"NHWC", "NCHW"}) == "NCHW" ? 1 : -1, -1);
  node.Return(Op("reduce_sum", {x, Iota(Rank(x) - 1)}));
}

// The two inputs, which are shapes that must broadcast, with one length.
Exprs CheckedShapes(Node& node) {
  Exprs shapes = AlignedShapes(node.input(0), node.input(1));
  const Expr fit = Broadcastable(shapes);
  for (Expr& shape : shapes)
    shape = Require(shape, fit, "the shapes do not broadcast");
  return shapes;
}

void LowerBroadcastArgs(Node& node) {
  const Exprs shapes = CheckedShapes(node);
  node.Return(Op("where", {Op("equal", {shapes[0], 1}), shapes[1], shapes[0]}));
}

// The axes that each operand's gradient is summed over. For equal shapes there
// are none.
void LowerBroadcastGradientArgs(Node& node) {
  const Exprs shapes = CheckedShapes(node);
  const Expr differ =
      Op("or", {Op("reduce_max", {Op("not_equal", {shapes[0], shapes[1]})}),
                Op("not_equal", {Size(node.input(0)), Size(node.input(1))})});
  for (const Expr& shape : shapes) {
    const Expr axes =
        Op("non_zero", {Op("and", {Op("equal", {shape, 1}), differ})});
    node.Return(Cast(Reshape(axes, Ints{-1}), shape.dtype()));
  }
}

// Where each input of a concatenation begins.
void LowerConcatOffset(Node& node) {
  const Exprs shapes = node.inputs(1);
  const Expr rank = Size(shapes[0]);
  const Expr is_axis =
      Op("equal",
         {Iota(rank), Gather(Iota(rank), Cast(node.input(0), DType::kI64))});
  Expr offset = Op("where", {is_axis, 0, shapes[0] * 0});
  for (const Expr& shape : shapes) {
    const Expr same = Op("equal", {WithShapeOf(shape, shapes[0]), shapes[0]});
    offset = RequireAll(offset, Op("or", {is_axis, same}),
                        "the shapes differ along another axis");
  }
  for (const Expr& shape : shapes) {
    node.Return(offset);
    offset = offset + Op("where", {is_axis, shape, 0});
  }
}

constexpr Lowering kLowerings[] = {
    {"BiasAddGrad", LowerBiasAddGrad},
    {"BroadcastArgs", LowerBroadcastArgs},
    {"BroadcastGradientArgs", LowerBroadcastGradientArgs, "", "r0 r1"},
    {"ConcatOffset", LowerConcatOffset},
    {"ReciprocalGrad", LowerFromResult<ReciprocalGrad>},
    {"ReluGrad", LowerReluGrad},
    {"RsqrtGrad", LowerFromResult<RsqrtGrad>},
    {"SigmoidGrad", LowerFromResult<SigmoidGrad>},
    {"SoftplusGrad", LowerSoftplusGrad},
    {"SqrtGrad", LowerFromResult<SqrtGrad>},
    {"TanhGrad", LowerFromResult<TanhGrad>},
};

}  // namespace

Lowerings GradientLowerings() { return kLowerings; }

}  // namespace mlrt::internal::tensorflow
