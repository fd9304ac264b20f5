// Sequences, which become lists, and optionals.

#include "compiler/compose/checks.h"
#include "compiler/onnx/node.h"

namespace mlrt::internal::onnx {
namespace {

Expr NewList(Node& node, DType dtype) {
  return {node.builder(),
          node.builder().Op("list_new", {}, {{"dtype", dtype}})};
}

void LowerSequenceEmpty(Node& node) {
  node.Return(NewList(node, node.ElementType("dtype", DType::kF32)));
}

void LowerSequenceConstruct(Node& node) {
  Expr list = NewList(node, node.source_dtype(0));
  for (const Expr& element : node.inputs())
    list = Op("list_push", {list, element});
  node.Return(list);
}

void LowerSequenceInsert(Node& node) {
  const Expr list = node.input(0);
  const Expr element = node.input(1);
  const Expr position = node.optional_input(2);
  node.Return(position ? Op("list_insert", {list, ToScalar(position), element})
                       : Op("list_push", {list, element}));
}

void LowerSequenceAt(Node& node) {
  node.Return(Op("list_get", {node.input(0), ToScalar(node.input(1))}));
}

void LowerSequenceErase(Node& node) {
  const Expr position = node.optional_input(1);
  node.Return(Op("list_erase", {node.input(0), position ? ToScalar(position)
                                                        : node.Int64(-1)}));
}

void LowerSplitToSequence(Node& node) {
  const Expr x = node.input(0);
  const Expr sizes = node.optional_input(1);
  const int64_t axis = node.Int("axis", 0);
  const auto split = [&] {
    return Op("list_split", {x, sizes ? NotNegative(sizes, "split") : sizes},
              {{"axis", axis}});
  };
  const auto unbind = [&] {
    return Op("list_push_rows",
              {NewList(node, x.dtype()), MoveAxis(WithAxis(x, axis), axis, 0)});
  };
  if (node.Flag("keepdims", true)) return node.Return(split());
  if (!sizes) return node.Return(unbind());
  // PyTorch writes its unbind with a scalar size of 1, which is the default.
  const Expr is_default = Choose(
      SameSize(Rank(sizes), node.Int64(0)),
      [&] { return SameSize(Cast(sizes, DType::kI64), node.Int64(1)); },
      [&] { return node.Constant(Value::Of(false)); });
  node.Return(Choose(is_default, unbind, split));
}

void LowerConcatFromSequence(Node& node) {
  const Expr list = node.input(0);
  const int64_t axis = node.Int("axis");
  node.Return(node.Flag("new_axis")
                  ? MoveAxis(Op("list_stack", {list}), 0, axis)
                  : Op("list_concat", {list}, {{"axis", axis}}));
}

void LowerOptional(Node& node) {
  if (const Expr x = node.optional_input(0))
    return node.Return(Op("optional_of", {x}));
  const Type type = node.TypeAttribute("type");
  Builder& builder = node.builder();
  node.Return(
      Expr(builder, builder.Op("optional_none", {},
                               {{"dtype", type.dtype},
                                {"is_list", int64_t{type.is_list()}}})));
}

void LowerOptionalHasElement(Node& node) {
  const Expr x = node.optional_input(0);
  node.Return(x && x.type().is_optional
                  ? Op("optional_has", {x})
                  : node.Constant(Value::Of(static_cast<bool>(x))));
}

void LowerOptionalGetElement(Node& node) {
  const Expr x = node.input(0);
  node.Return(x.type().is_optional ? Op("optional_get", {x}) : x);
}

constexpr Lowering kLowerings[] = {
    {"ConcatFromSequence", 11, LowerConcatFromSequence, "axis new_axis"},
    {"Optional", 15, LowerOptional, "type"},
    {"OptionalGetElement", 15, LowerOptionalGetElement},
    {"OptionalHasElement", 15, LowerOptionalHasElement},
    {"SequenceAt", 11, LowerSequenceAt},
    {"SequenceConstruct", 11, LowerSequenceConstruct},
    {"SequenceEmpty", 11, LowerSequenceEmpty, "dtype=TYPE"},
    {"SequenceErase", 11, LowerSequenceErase},
    {"SequenceInsert", 11, LowerSequenceInsert},
    {"SequenceLength", 11, LowerDirectly, "", "list_size"},
    {"SplitToSequence", 11, LowerSplitToSequence, "axis keepdims"},
};

}  // namespace

absl::Span<const Lowering> SequenceLowerings() { return kLowerings; }

}  // namespace mlrt::internal::onnx
