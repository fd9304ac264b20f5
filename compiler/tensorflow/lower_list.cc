// TensorLists and optionals, which are values.

#include <algorithm>
#include <optional>

#include "compiler/tensorflow/boxes.h"
#include "compiler/tensorflow/graph_importer.h"
#include "compiler/tensorflow/lists.h"

namespace mlrt::internal::tensorflow {
namespace {

Item ListInput(Node& node) {
  const bool is_stack_op = node.op().ends_with("Back");
  if (node.item(0).kind == Item::Kind::kBox ||
      (node.IsVariant("element_dtype") && !is_stack_op)) {
    node.Refuse(absl::StrCat(node.op(), " on nested lists"));
  } else if (node.item(0).kind == Item::Kind::kList) {
    return node.item(0);
  } else {
    node.Fail("input 0 is not a list");
  }
  return NewList(node,
                 node.IsVariant("element_dtype")
                     ? DType::kI64
                     : node.ElementType("element_dtype", DType::kF32),
                 {});
}

// None for a box.
std::optional<DType> TensorType(Node& node, std::string_view attribute) {
  return node.IsVariant(attribute) ? std::nullopt
                                   : std::optional(node.ElementType(attribute));
}

void LowerEmpty(Node& node) {
  if (node.IsVariant("element_dtype")) {
    Item list = NewList(node, DType::kI64, ElementShape(node, {2}));
    list.holds_boxes = true;
    return node.ReturnItems({list});
  }
  Item list = NewList(node, node.ElementType("element_dtype"), node.input(0));
  list.capacity = Capacity(node.input(1));
  node.ReturnItems({list});
}

void LowerReserve(Node& node) {
  node.ReturnItems(
      {Resize(NewList(node, node.ElementType("element_dtype"), node.input(0)),
              node.input(1))});
}

void LowerFromTensor(Node& node) {
  const Expr declared = node.input(1);
  node.ReturnItems(
      {Unstack(node, FittingRows(node, declared, node.input(0)), declared)});
}

void LowerStack(Node& node) {
  Expr stacked = FittingRows(node, node.input(1),
                             Stack(node, ListInput(node), node.input(1)));
  const int64_t count = node.Int("num_elements", -1);
  if (count < 0 || count > kMaxElements) return node.Return(stacked);
  Shape shape = Shape::OfRank(stacked.rank());
  if (shape.rank() > 0) {
    shape[0] = count;
  } else {
    stacked = Require(stacked, SameSize(Dim(stacked, 0), node.Int64(count)),
                      "the list does not have `num_elements` elements");
  }
  node.Return(WithShape(stacked, shape));
}

void LowerGetItem(Node& node) {
  node.Return(Get(node, ListInput(node), node.input(1), node.input(2)));
}

void LowerSetItem(Node& node) {
  const Item list = ListInput(node);
  node.ReturnItems(
      {Set(list, node.input(1), Fitting(node, list, node.input(2)),
           {.grows = node.Flag("resize_if_index_out_of_bounds")})});
}

void LowerPushBack(Node& node) {
  const Expr element = node.IsVariant("element_dtype")
                           ? BoxList(node, node.item(1)).value
                           : node.input(1);
  node.ReturnItems({PushChecked(node, ListInput(node), element)});
}

void LowerPopBack(Node& node) {
  Item list = node.item(0);
  Item last;
  if (list.kind == Item::Kind::kBox) {
    last = PopFromBox(node, list, TensorType(node, "element_dtype"),
                      node.KnownShape(node.input(1)));
  } else if (list = ListInput(node); node.IsVariant("element_dtype")) {
    last = {.kind = Item::Kind::kBox, .value = Pop(node, list)};
  } else {
    last = Item::Tensor(Pop(node, list, node.input(1)));
  }
  node.ReturnItems({list, last});
}

void LowerOptionalNone(Node& node) { node.ReturnItems({EmptyBox(node)}); }

void LowerOptionalFromValue(Node& node) {
  if (node.num_inputs() != 1)
    return node.Refuse("an optional of several values");
  const Item value = node.items()[0];
  node.ReturnItems({BoxElement(
      node, value.kind == Item::Kind::kTensor ? value : BoxList(node, value))});
}

void LowerOptionalGetValue(Node& node) {
  Item box = node.item(0);
  if (box.kind != Item::Kind::kBox)
    return node.Fail("input 0 is not an optional");
  node.ReturnItems({PopFromBox(node, box, TensorType(node, "output_types"),
                               node.ShapeAttribute("output_shapes"))});
}

void LowerLength(Node& node) {
  node.Return(Cast(Length(ListInput(node)), DType::kI32));
}

void LowerElementShape(Node& node) {
  node.Return(
      Cast(ListInput(node).element_shape, node.ElementType("shape_type")));
}

void LowerResize(Node& node) {
  node.ReturnItems({Resize(ListInput(node), node.input(1))});
}

void LowerGather(Node& node) {
  node.Return(
      GatherElements(node, ListInput(node), node.input(1), node.input(2)));
}

Item SetGrowing(const Item& list, Expr index, Expr row) {
  return Set(list, index, row, {.grows = true});
}

void LowerScatter(Node& node) {
  Item list = NewList(node, node.input(0).dtype(), node.input(2));
  Expr indices = node.input(1);
  if (node.op() == "TensorListScatterV2") {
    // A size of -1 leaves it to the indices.
    const Expr size = node.input(3);
    indices = RequireAll(
        indices,
        Op("or", {Op("equal", {size, -1}), Op("less", {indices, size})}),
        "an index is out of range for the list");
    list = Resize(list, Op("where", {Op("equal", {size, -1}), 0, size}));
  }
  const Expr rows = FittingRows(node, node.input(2), node.input(0));
  node.ReturnItems({ScatterElements(list, indices, rows, SetGrowing)});
}

void LowerScatterInto(Node& node) {
  node.ReturnItems({ScatterElements(ListInput(node), node.input(2),
                                    node.input(1), SetGrowing)});
}

void LowerConcat(Node& node) {
  node.Return(
      ConcatElements(node, ListInput(node), node.input(1), node.input(2)));
}

void LowerSplit(Node& node) {
  node.ReturnItems(
      {Item::List(SplitRows(node.input(0), node.input(2)), node.input(1))});
}

// Gradients make and add lists as they do tensors.
void LowerZerosLike(Node& node) {
  const Item x = node.item(0);
  if (x.kind == Item::Kind::kList && x.holds_boxes)
    return node.Refuse("ZerosLike of nested lists");
  if (x.kind != Item::Kind::kList) return node.Return(ZerosLike(node.input(0)));
  node.ReturnItems({MapElements(
      node, x, [&](Expr i) { return IsSet(x, i); },
      [&](Expr i) { return ZerosLike(Get(node, x, i)); })});
}

// An element that only one of the two has set is that one's.
Item AddLists(const Node& node, Item a, const Item& b) {
  a = Resize(a, Require(Length(a), SameSize(Length(a), Length(b)),
                        "the lists differ in length"));
  const auto sum = [&](Expr i) {
    const auto from_a = [&] { return Get(node, a, i); };
    const auto from_b = [&] { return Get(node, b, i); };
    const auto with_a = [&] {
      return Choose(
          IsSet(b, i), [&] { return Add(from_a(), from_b()); }, from_a);
    };
    return Choose(IsSet(a, i), with_a, from_b);
  };
  return MapElements(
      node, a, [&](Expr i) { return Op("or", {IsSet(a, i), IsSet(b, i)}); },
      sum);
}

void LowerAddN(Node& node) {
  const Items terms = node.items();
  const auto is_plain_list = [](const Item& term) {
    return term.kind == Item::Kind::kList && !term.holds_boxes;
  };
  if (!terms.empty() && std::ranges::all_of(terms, is_plain_list)) {
    Item total = terms[0];
    for (size_t i = 1; i < terms.size(); ++i)
      total = AddLists(node, total, terms[i]);
    return node.ReturnItems({total});
  }
  Expr total = node.input(0);
  for (int i = 1; i < node.num_inputs(); ++i) total = Add(total, node.input(i));
  node.Return(total);
}

constexpr Lowering kLowerings[] = {
    {"AddN", LowerAddN},
    {"EmptyTensorList", LowerEmpty},
    {"OptionalFromValue", LowerOptionalFromValue},
    {"OptionalGetValue", LowerOptionalGetValue},
    {"OptionalNone", LowerOptionalNone},
    {"TensorListConcatV2", LowerConcat, "", "tensor lengths"},
    {"TensorListElementShape", LowerElementShape},
    {"TensorListFromTensor", LowerFromTensor},
    {"TensorListGather", LowerGather},
    {"TensorListGetItem", LowerGetItem},
    {"TensorListLength", LowerLength},
    {"TensorListPopBack", LowerPopBack, "", "output_handle tensor"},
    {"TensorListPushBack", LowerPushBack},
    {"TensorListReserve", LowerReserve},
    {"TensorListResize", LowerResize},
    {"TensorListScatter", LowerScatter},
    {"TensorListScatterIntoExistingList", LowerScatterInto},
    {"TensorListScatterV2", LowerScatter},
    {"TensorListSetItem", LowerSetItem},
    {"TensorListSplit", LowerSplit},
    {"TensorListStack", LowerStack},
    {"ZerosLike", LowerZerosLike},
};

}  // namespace

Lowerings ListLowerings() { return kLowerings; }

}  // namespace mlrt::internal::tensorflow
