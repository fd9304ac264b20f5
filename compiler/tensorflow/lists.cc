#include "compiler/tensorflow/lists.h"

#include <algorithm>

#include "compiler/tensorflow/graph_importer.h"

namespace mlrt::internal::tensorflow {
namespace {

// All that the list's own element shape and `declared` say.
Expr BestShape(const Node& node, const Item& list, Expr declared) {
  const Expr own = list.element_shape;
  if (!declared || declared.rank() == 0 || node.KnownShape(own).is_static())
    return own;
  if (own.rank() == 0 || node.KnownShape(declared).is_static()) return declared;
  const Expr a = Cast(own, DType::kI64);
  const Expr b = Cast(declared, DType::kI64);
  const auto unless_scalar = [&](Expr dims, Expr other,
                                 absl::FunctionRef<Expr()> merged) {
    return Choose(
        SameSize(Rank(dims), node.Int64(0)), [&] { return other; }, merged);
  };
  return unless_scalar(a, b, [&] {
    return unless_scalar(b, a,
                         [&] { return Op("max", {WithShapeOf(a, b), b}); });
  });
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
            {list.value, ToScalar(index), BestShape(node, list, declared)},
            {{"negative", int64_t{0}}});
}

Expr IsSet(const Item& list, Expr index) {
  return Op("list_is_set", {list.value, index});
}

Expr Fitting(const Node& node, const Item& list, Expr element) {
  const Expr declared = list.element_shape;
  if (declared.rank() == 0) return element;
  element = WithShape(element, node.KnownShape(declared));
  if (!declared.builder().constant(declared.id()).is_none()) return element;
  return Choose(
      SameSize(Rank(declared), node.Int64(0)), [&] { return element; },
      [&] {
        const Expr dims = Cast(declared, DType::kI64);
        const Expr own = WithShapeOf(ShapeOf(element), dims);
        return WithDims(element,
                        Op("where", {Op("less", {dims, 0}), own, dims}));
      });
}

Expr FittingRows(const Node& node, Expr declared, Expr rows) {
  if (declared.rank() == 0) return rows;
  const Shape known = node.KnownShape(declared);
  if (known.has_rank() && known.rank() < kMaxRank)
    rows = WithShape(rows, known.WithAxis(0, kUnknownDim));
  if (!declared.builder().constant(declared.id()).is_none()) return rows;
  return Choose(
      SameSize(Rank(declared), node.Int64(0)), [&] { return rows; },
      [&] {
        const Expr dims = Vector({-1, Cast(declared, DType::kI64)});
        return Fitting(node, Item::List({}, dims), rows);
      });
}

Item Set(const Item& list, Expr index, Expr element, SetOptions options) {
  index = ToScalar(index);
  const Item large_enough =
      options.grows
          ? Resize(list,
                   Op("max", {Length(list), Cast(index, DType::kI64) + 1}))
          : list;
  return list.With(
      Op("list_set", {large_enough.value, index, element},
         options.once ? Attributes{{"once", int64_t{1}}} : Attributes()));
}

Expr Capacity(Expr most) {
  const Value constant = most.builder().constant(most.id());
  if (constant.is_scalar() && IsInteger(constant.dtype()) &&
      constant.IntAt(0) < 0)
    return {};
  most = Cast(ToScalar(most), DType::kI64);
  return Op("where", {Op("less", {most, 0}), most.Int(kMaxElements), most});
}

Item WithinCapacity(const Item& list) {
  if (!list.capacity) return list;
  const Expr length = Length(list);
  return Resize(list, Require(length, Op("less_equal", {length, list.capacity}),
                              "the list is longer than its maximum size"));
}

// A check in a loop would tie each iteration to the one before, so there the
// loop makes it as it ends.
Item PushChecked(const Node& node, const Item& list, Expr element) {
  const Item longer = Push(list, Fitting(node, list, element));
  return node.importer().flow().iterations().empty() ? WithinCapacity(longer)
                                                     : longer;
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
                 absl::FunctionRef<Expr(Expr)> is_set,
                 absl::FunctionRef<Expr(Expr)> element) {
  return ForEach(Length(like),
                 NewList(node, like.value.dtype(), like.element_shape),
                 [&](const Item& list, Expr i) {
                   return list.With(Choose(
                       is_set(i), [&] { return Push(list, element(i)).value; },
                       [&] { return Resize(list, i + 1).value; }));
                 });
}

Exprs ConcatElements(const Node& node, const Item& list, Expr declared,
                     Expr lengths) {
  return MultiOp("list_join_rows", 2,
                 {list.value, BestShape(node, list, declared), lengths}, {});
}

Expr SplitRows(Expr x, Expr lengths) {
  return Op("list_split", {x, NotNegative(WithRank(lengths, 1), "a length")});
}

}  // namespace mlrt::internal::tensorflow
