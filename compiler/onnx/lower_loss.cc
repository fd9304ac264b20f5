// The losses with which a model scores given labels.

#include <string>

#include "compiler/compose/checks.h"
#include "compiler/onnx/node.h"

namespace mlrt::internal::onnx {
namespace {

// `log_chances` is [batch, classes, ...], and the labels lack the second axis.
Expr LabelLoss(Node& node, Expr log_chances) {
  const Expr classes = Dim(log_chances, 1);
  const Expr of_one_class =
      Op("squeeze", {Slice(log_chances, 1, 0, 1), Ints{1}});
  Expr labels =
      WithShapeOf(Cast(node.input(1), DType::kI64), of_one_class, "the labels");
  const Expr counts =
      node.Has("ignore_index")
          ? Op("not_equal", {labels, node.Int64(node.Int("ignore_index"))})
          : Op("expand", {node.Constant(Value::Of(true)), ShapeOf(labels)});
  labels = WithinRange(Op("where", {counts, labels, 0}), 0, classes - 1,
                       "the labels");
  const Expr picked =
      Op("gather_elements", {log_chances, Unsqueeze(labels, 1)}, {{"axis", 1}});
  const Expr by_class = node.optional_input(2);
  const Expr weights =
      by_class ? Gather(WithDims(by_class, {classes}, "the weights"), labels)
               : log_chances.Like(1);
  const Expr losses =
      Op("where",
         {counts, Op("neg", {Op("squeeze", {picked, Ints{1}})}) * weights, 0});
  const std::string reduction = node.String("reduction", "mean");
  if (reduction == "none") return losses;
  const Expr total = Op("reduce_sum", {losses});
  if (reduction == "sum") return total;
  return total / Op("reduce_sum", {Op("where", {counts, weights, 0})});
}

void LowerLikelihoodLoss(Node& node) {
  node.Return(LabelLoss(node, node.input(0)));
}

void LowerCrossEntropyLoss(Node& node) {
  const Expr log_chances = Op("log_softmax", {node.input(0)}, {{"axis", 1}});
  node.Return({LabelLoss(node, log_chances), log_chances});
}

constexpr std::string_view kAttributes = "ignore_index reduction=none|sum|mean";

constexpr Lowering kLowerings[] = {
    {"NegativeLogLikelihoodLoss", 12, LowerLikelihoodLoss, kAttributes},
    {"SoftmaxCrossEntropyLoss", 12, LowerCrossEntropyLoss, kAttributes},
};

}  // namespace

absl::Span<const Lowering> LossLowerings() { return kLowerings; }

}  // namespace mlrt::internal::onnx
