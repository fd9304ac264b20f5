#include "compiler/tensorflow/lists.h"

#include <algorithm>

#include "compiler/tensorflow/graph_importer.h"

namespace mlrt::internal::tensorflow {
namespace {

// The list's own element shape, unless `declared` is known to say more.
Expr BestShape(const Node& node, const Item& list, Expr declared) {
  if (!declared || declared.rank() == 0) return list.element_shape;
  const Shape own = node.KnownShape(list.element_shape);
  return !own.has_rank() || node.KnownShape(declared).is_static()
             ? declared
             : list.element_shape;
}

}  // namespace

Item ForEach(Expr count, const Item& list,
             absl::FunctionRef<Item(const Item&, Expr)> step) {
  Builder& builder = count.builder();
  const ValueIds results = builder.For(
      count.id(), {list.value.id()}, [&](ValueId i, const ValueIds& carried) {
        return ValueIds{
            step(list.With({builder, carried[0]}), {builder, i}).value.id()};
      });
  return list.With({builder, results[0]});
}

Expr ElementShape(const Node& node, const Shape& shape) {
  return shape.has_rank() ? node.Constant(Value::OfInts(shape.dims()))
                          : node.Int64(-1);
}

Item NewList(const Node& node, DType dtype, Expr declared) {
  Builder& builder = node.importer().builder();
  return Item::List({builder, builder.Op("list_new", {}, {{"dtype", dtype}})},
                    declared ? declared : node.Int64(-1));
}

Item Resize(const Item& list, Expr size) {
  return list.With(Op("list_resize", {list.value, ToScalar(size)}));
}

Expr Length(const Item& list) { return Op("list_size", {list.value}); }

Item Unstack(const Node& node, Expr rows, Expr declared) {
  Item list = NewList(node, rows.dtype(), declared);
  list.value = Op("list_push_rows", {list.value, rows});
  list.rows = rows;
  return list;
}

Expr Stack(const Node& node, const Item& list, Expr declared) {
  return Op("list_stack", {list.value, BestShape(node, list, declared)});
}

Expr Get(const Node& node, const Item& list, Expr index, Expr declared) {
  if (list.rows)
    return Op("gather", {list.rows, ToScalar(index)},
              {{"negative", int64_t{0}}});
  return Op("list_get",
            {list.value, ToScalar(index), BestShape(node, list, declared)});
}

Item Set(const Item& list, Expr index, Expr element, bool grows) {
  index = ToScalar(index);
  const Item large_enough =
      grows ? Resize(list,
                     Op("max", {Length(list), Cast(index, DType::kI64) + 1}))
            : list;
  return list.With(Op("list_set", {large_enough.value, index, element}));
}

Item Push(const Item& list, Expr element) {
  return list.With(Op("list_push", {list.value, element}));
}

Expr Pop(const Node& node, Item& list, Expr declared) {
  const Expr last = Length(list) - 1;
  const Expr element = Get(node, list, last, declared);
  list = list.With(Op("list_erase", {list.value, last}));
  return element;
}

Expr GatherElements(const Node& node, const Item& list, Expr indices,
                    Expr declared) {
  const Expr count = Size(indices);
  if (node.importer().integers().IsIota(indices)) {
    const Expr fits = Op("less_equal", {count, Length(list)});
    return Stack(node,
                 Resize(list, Require(count, fits,
                                      "an index is out of range for the list")),
                 declared);
  }
  const Item none = NewList(node, list.value.dtype(), list.element_shape);
  return Stack(node,
               ForEach(count, none,
                       [&](const Item& picked, Expr i) {
                         return Push(picked, Get(node, list, Gather(indices, i),
                                                 declared));
                       }),
               declared);
}

Item ScatterElements(const Item& list, Expr indices, Expr rows,
                     absl::FunctionRef<Item(const Item&, Expr, Expr)> set) {
  const Expr count =
      Require(Size(indices), SameSize(Size(indices), Dim(rows, 0)),
              "there must be one index for each row");
  return ForEach(count, list, [&](const Item& current, Expr i) {
    return set(current, Gather(indices, i), Gather(rows, i));
  });
}

Item MapElements(const Node& node, const Item& like,
                 absl::FunctionRef<Expr(Expr)> element) {
  return ForEach(
      Length(like), NewList(node, like.value.dtype(), like.element_shape),
      [&](const Item& list, Expr i) { return Push(list, element(i)); });
}

Expr ConcatElements(const Node& node, const Item& list, Expr declared) {
  return Choose(
      Op("greater", {Length(list), 0}),
      [&] { return Op("list_concat", {list.value}); },
      [&] {
        const Expr shape = Cast(BestShape(node, list, declared), DType::kI64);
        const Expr rest = Slice(Reshape(shape, Ints{-1}), 0, 1, kToTheEnd);
        const Expr empty =
            Op("expand", {node.Constant(Value::Zero(list.value.dtype())),
                          Vector({0, rest})});
        return WithShape(empty, Shape::OfRank(list.value.type().shape.rank()));
      });
}

}  // namespace mlrt::internal::tensorflow
