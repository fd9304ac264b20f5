// TensorLists, which are values.

#include "compiler/tensorflow/graph_importer.h"
#include "compiler/tensorflow/lists.h"

namespace mlrt::internal::tensorflow {
namespace {

Item ListInput(Node& node) {
  if (node.item(0).kind == Item::Kind::kList) return node.item(0);
  node.Fail("input 0 is not a list");
  return NewList(node, DType::kF32, {});
}

void LowerEmpty(Node& node) {
  node.ReturnItems(
      {NewList(node, node.ElementType("element_dtype"), node.input(0))});
}

void LowerReserve(Node& node) {
  node.ReturnItems(
      {Resize(NewList(node, node.ElementType("element_dtype"), node.input(0)),
              node.input(1))});
}

void LowerFromTensor(Node& node) {
  node.ReturnItems({Unstack(node, node.input(0), node.input(1))});
}

void LowerStack(Node& node) {
  const Expr stacked = Stack(node, ListInput(node), node.input(1));
  const int64_t count = node.Int("num_elements", -1);
  Shape shape = Shape::OfRank(stacked.rank());
  if (shape.rank() > 0 && count >= 0 && count <= kMaxElements) shape[0] = count;
  node.Return(WithShape(stacked, shape));
}

void LowerGetItem(Node& node) {
  node.Return(Get(node, ListInput(node), node.input(1), node.input(2)));
}

void LowerSetItem(Node& node) {
  node.ReturnItems({Set(ListInput(node), node.input(1), node.input(2),
                        node.Flag("resize_if_index_out_of_bounds"))});
}

void LowerPushBack(Node& node) {
  node.ReturnItems({Push(ListInput(node), node.input(1))});
}

void LowerPopBack(Node& node) {
  Item list = ListInput(node);
  const Expr last = Pop(node, list, node.input(1));
  node.ReturnItems({list, Item::Tensor(last)});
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
  return Set(list, index, row, /*grows=*/true);
}

void LowerScatter(Node& node) {
  Item list = NewList(node, node.input(0).dtype(), node.input(2));
  if (node.op() == "TensorListScatterV2")
    list = Resize(list, Op("max", {node.input(3), 0}));
  node.ReturnItems(
      {ScatterElements(list, node.input(1), node.input(0), SetGrowing)});
}

void LowerScatterInto(Node& node) {
  node.ReturnItems({ScatterElements(ListInput(node), node.input(2),
                                    node.input(1), SetGrowing)});
}

void LowerConcat(Node& node) {
  node.Return(ConcatElements(node, ListInput(node), node.input(1)));
}

void LowerSplit(Node& node) {
  node.ReturnItems({Item::List(Op("list_split", {node.input(0), node.input(2)}),
                               node.input(1))});
}

// Gradients make and add lists as they do tensors.
void LowerZerosLike(Node& node) {
  const Item x = node.item(0);
  if (x.kind != Item::Kind::kList) return node.Return(ZerosLike(node.input(0)));
  node.ReturnItems({MapElements(
      node, x, [&](Expr i) { return ZerosLike(Get(node, x, i)); })});
}

Expr Add(Expr a, Expr b) {
  return IsHalf(a.dtype())
             ? Cast(Cast(a, DType::kF32) + Cast(b, DType::kF32), a.dtype())
             : a + b;
}

void LowerAddN(Node& node) {
  const Items terms = node.items();
  const auto sum = [&](absl::FunctionRef<Expr(int)> term) {
    Expr total = term(0);
    for (int i = 1; i < node.num_inputs(); ++i) total = Add(total, term(i));
    return total;
  };
  if (terms.empty() || !std::ranges::all_of(terms, [](const Item& term) {
        return term.kind == Item::Kind::kList;
      })) {
    return node.Return(sum([&](int i) { return node.input(i); }));
  }
  node.ReturnItems({MapElements(node, terms[0], [&](Expr index) {
    return sum([&](int i) { return Get(node, terms[i], index); });
  })});
}

constexpr Lowering kLowerings[] = {
    {"AddN", LowerAddN},
    {"EmptyTensorList", LowerEmpty},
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
