// Ops that make, read and change lists, one element at a time.

#include "runtime/value/list.h"

#include <cstdint>
#include <optional>
#include <utility>

#include "kernels/common/move_rules.h"
#include "kernels/index/indices.h"
#include "kernels/list/unset_elements.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

// The `prepare` of an op whose kernel needs nothing but its operands.
template <absl::Status (*kKernel)(KernelCall&)>
absl::Status PrepareWith(PrepareContext& context) {
  return context.BindValues([](KernelCall& call) { return kKernel(call); });
}

// Operand 1 as the index of an element, or of the end if `may_be_end`.
absl::StatusOr<int64_t> ElementIndex(const KernelCall& call,
                                     bool may_be_end = false) {
  const int64_t size = ListSize(call.operand(0));
  int64_t index = IndexAt(call.operand(1));
  if ((may_be_end && index == size) || WrapIndex(index, size, true)) {
    return index;
  }
  return CheckListIndex(index, size);
}

// ---- Types. ----

absl::Status NewTypes(RuleContext& context) {
  context.result() = Type::ListOf(context.ElementType("dtype"));
  return context.num_operands() == 0 ? absl::OkStatus()
                                     : context.ExpectInteger(0);
}

absl::Status SizeTypes(RuleContext& context) {
  context.result() = Type::TensorOf(DType::kI64);
  return context.ExpectList(0);
}

absl::Status PushTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectList(0));
  context.result() = Type::ListOf(context.dtype(0));
  return context.ExpectTensor(context.num_operands() - 1, context.dtype(0));
}

absl::Status PlaceTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(PushTypes(context));
  return context.ExpectInteger(1);
}

absl::Status ListAndIntegerTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectList(0));
  context.result() = Type::ListOf(context.dtype(0));
  return context.ExpectInteger(1);
}

absl::Status GetTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(ListAndIntegerTypes(context));
  context.result() = Type::TensorOf(context.dtype(0));
  return context.ExpectInteger(context.num_operands() - 1);
}

absl::Status IsSetTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(ListAndIntegerTypes(context));
  context.result() = Type::TensorOf(DType::kBool);
  return absl::OkStatus();
}

// ---- Shapes. ----

void AddElementShape(RuleContext& context, const Shape& element) {
  const Type& list = context.type(0);
  context.result().shape =
      list.is_vacant ? element : Shape::Join(list.shape, element);
}

absl::Status NewShapes(RuleContext& context) {
  context.result() = Type::EmptyList(context.result().dtype);
  return context.num_operands() == 0 ? absl::OkStatus()
                                     : ExpectOneElement(context, 0);
}

absl::Status IsSetShapes(RuleContext& context) {
  context.result().shape = Shape();
  return ExpectOneElement(context, 1);
}

absl::Status SizeShapes(RuleContext& context) {
  context.result().shape = Shape();
  return absl::OkStatus();
}

absl::Status PushShapes(RuleContext& context) {
  AddElementShape(context, context.shape(1));
  return absl::OkStatus();
}

absl::Status PushRowsShapes(RuleContext& context) {
  const Shape& rows = context.shape(1);
  if (rows.is_scalar()) return Invalid("a scalar has no rows");
  if (rows.has_rank()) AddElementShape(context, rows.WithoutAxis(0));
  return absl::OkStatus();
}

absl::Status PlaceShapes(RuleContext& context) {
  AddElementShape(context, context.shape(2));
  return ExpectOneElement(context, 1);
}

absl::Status SameListShapes(RuleContext& context) {
  context.result() = context.type(0);
  return ExpectOneElement(context, 1);
}

absl::Status GetShapes(RuleContext& context) {
  context.result().shape = ElementShape(context, 2);
  return ExpectOneElement(context, 1);
}

// ---- Kernels. ----

absl::Status PrepareNew(PrepareContext& context) {
  return context.BindValues([dtype = context.result().dtype,
                             has_hint = context.num_operands() ==
                                        1](KernelCall& call) -> absl::Status {
    const int64_t expected_size = has_hint ? IndexAt(call.operand(0)) : 0;
    MLRT_ASSIGN_OR_RETURN(call.result(),
                          NewList(dtype, call.budget(), expected_size));
    return absl::OkStatus();
  });
}

absl::Status PrepareSize(PrepareContext& context) {
  return context.Bind([](KernelCall& call) {
    *call.out<int64_t>() = ListSize(call.operand(0));
  });
}

absl::Status PrepareIsSet(PrepareContext& context) {
  return context.Bind([](KernelCall& call) -> absl::Status {
    MLRT_ASSIGN_OR_RETURN(
        const Value element,
        ListGet(call.operand(0), IndexAt(call.operand(1)), call.budget()));
    *call.out<bool>() = !element.is_none();
    return absl::OkStatus();
  });
}

Value& PassOnList(KernelCall& call) { return call.result() = call.Take(0); }

absl::Status Push(KernelCall& call) {
  return ListPush(PassOnList(call), call.operand(1), call.budget());
}

absl::Status PushRows(KernelCall& call) {
  return ListPushRows(PassOnList(call), call.operand(1), call.budget());
}

absl::Status Set(KernelCall& call) {
  return ListSet(PassOnList(call), IndexAt(call.operand(1)), call.operand(2),
                 call.budget());
}

absl::Status SetOnce(KernelCall& call) {
  const int64_t index = IndexAt(call.operand(1));
  MLRT_ASSIGN_OR_RETURN(const Value old,
                        ListGet(call.operand(0), index, call.budget()));
  if (old.is_none()) return Set(call);
  return Invalid("index ", index, " of the list has already been written");
}

absl::Status PrepareSet(PrepareContext& context) {
  return context.Int("once") != 0 ? PrepareWith<SetOnce>(context)
                                  : PrepareWith<Set>(context);
}

absl::Status Resize(KernelCall& call) {
  return ListResize(PassOnList(call), IndexAt(call.operand(1)), call.budget());
}

// With `zeros`, an unset element reads as zeros that fit that shape.
absl::Status Get(KernelCall& call, const std::optional<Shape>& zeros,
                 bool allow_negative) {
  int64_t index = IndexAt(call.operand(1));
  const int64_t size = ListSize(call.operand(0));
  if (!WrapIndex(index, size, allow_negative))
    return CheckListIndex(index, size);
  MLRT_ASSIGN_OR_RETURN(call.result(),
                        ListGet(call.operand(0), index, call.budget()));
  if (!call.result().is_none()) return absl::OkStatus();
  if (!zeros) return Invalid("element ", index, " of the list was never set");
  MLRT_ASSIGN_OR_RETURN(
      const Shape shape,
      UnsetShape(call.operand(0), call.operand(2), *zeros, call.budget()));
  return MakeZeros(call, call.operand(0).dtype(), shape);
}

absl::Status PrepareGet(PrepareContext& context) {
  std::optional<Shape> zeros;
  if (context.num_operands() == 3) zeros = ElementShape(context, 2);
  return context.BindValues(
      [zeros, allow_negative = context.Int("negative") != 0](KernelCall& call) {
        return Get(call, zeros, allow_negative);
      });
}

// Gives the list without its elements from `end` on, then `inserted` unless it
// is null, then its elements from `resume` on. Only those last ones move.
absl::Status Splice(KernelCall& call, int64_t end, const Value* inserted,
                    int64_t resume) {
  MemoryBudget* budget = call.budget();
  Value& list = PassOnList(call);
  const int64_t size = ListSize(list);
  Value tail;
  if (resume < size) {
    MLRT_ASSIGN_OR_RETURN(tail, NewList(list.dtype(), budget));
  }
  int64_t unchecked = 0;
  for (int64_t i = resume; i < size; ++i) {
    MLRT_ASSIGN_OR_RETURN(const Value element, ListGet(list, i, budget));
    unchecked += 1 + (element.is_none() ? 0 : element.num_elements());
    if (unchecked >= kElementsBetweenStops) {
      MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
      unchecked = 0;
    }
    MLRT_RETURN_IF_ERROR(ListPush(tail, element, budget));
  }
  if (end < size) MLRT_RETURN_IF_ERROR(ListResize(list, end, budget));
  if (inserted != nullptr) {
    MLRT_RETURN_IF_ERROR(ListPush(list, *inserted, budget));
  }
  return tail.is_none() ? absl::OkStatus() : ListPushAll(list, tail, budget);
}

absl::Status Insert(KernelCall& call) {
  MLRT_ASSIGN_OR_RETURN(const int64_t index,
                        ElementIndex(call, /*may_be_end=*/true));
  return Splice(call, index, &call.operand(2), index);
}

absl::Status Erase(KernelCall& call) {
  MLRT_ASSIGN_OR_RETURN(const int64_t index, ElementIndex(call));
  return Splice(call, index, nullptr, index + 1);
}

}  // namespace

void AddListOps(OpRegistry& registry) {
  registry.Add({
      .name = "list_new",
      .summary = "An empty list. `expected_size` is only a hint for how much "
                 "room to keep.",
      .operands = {"expected_size"},
      .optional_operands = 1,
      .attributes = {AttributeSpec::Required("dtype", AttributeKind::kDType)},
      .types = NewTypes,
      .shapes = NewShapes,
      .prepare = PrepareNew,
  });
  registry.Add({
      .name = "list_size",
      .summary = "The number of elements in `list`, as an i64.",
      .operands = {"list"},
      .types = SizeTypes,
      .shapes = SizeShapes,
      .prepare = PrepareSize,
  });
  registry.Add({
      .name = "list_push",
      .summary = "`list` with `element` added at its end.",
      .operands = {"list", "element"},
      .types = PushTypes,
      .shapes = PushShapes,
      .prepare = PrepareWith<Push>,
      .updates_in_place = true,
      .list_role = ListRole::kPush,
  });
  registry.Add({
      .name = "list_push_rows",
      .summary = "`list` with each row of `rows` added at its end.",
      .operands = {"list", "rows"},
      .types = PushTypes,
      .shapes = PushRowsShapes,
      .prepare = PrepareWith<PushRows>,
      .updates_in_place = true,
      .list_role = ListRole::kPushRows,
  });
  registry.Add({
      .name = "list_get",
      .summary = "An element of `list`. A negative index counts from the end, "
                 "or is an error if `negative` is 0. With `element_shape`, an "
                 "unset element reads as zeros, as in "
                 "`list_stack`.",
      .operands = {"list", "index", "element_shape"},
      .optional_operands = 1,
      .attributes = {AttributeSpec::Default("negative", 1)},
      .types = GetTypes,
      .shapes = GetShapes,
      .prepare = PrepareGet,
      .may_fail = MayAlwaysFail,
  });
  registry.Add({
      .name = "list_is_set",
      .summary = "Whether the element at `index` is set. The index may not be "
                 "negative.",
      .operands = {"list", "index"},
      .types = IsSetTypes,
      .shapes = IsSetShapes,
      .prepare = PrepareIsSet,
      .may_fail = MayAlwaysFail,
  });
  registry.Add({
      .name = "list_set",
      .summary = "`list` with the element at `index` replaced. The index may "
                 "not be negative. With `once`, the element must be unset.",
      .operands = {"list", "index", "element"},
      .attributes = {AttributeSpec::Default("once", 0)},
      .types = PlaceTypes,
      .shapes = PlaceShapes,
      .prepare = PrepareSet,
      .may_fail = MayAlwaysFail,
      .updates_in_place = true,
      .list_role = ListRole::kSet,
  });
  registry.Add({
      .name = "list_insert",
      .summary = "`list` with `element` added before `index`, which may be its "
                 "size. A negative index counts from the end.",
      .operands = {"list", "index", "element"},
      .types = PlaceTypes,
      .shapes = PlaceShapes,
      .prepare = PrepareWith<Insert>,
      .may_fail = MayAlwaysFail,
      .updates_in_place = true,
  });
  registry.Add({
      .name = "list_erase",
      .summary = "`list` without the element at `index`. A negative index "
                 "counts from the end.",
      .operands = {"list", "index"},
      .types = ListAndIntegerTypes,
      .shapes = SameListShapes,
      .prepare = PrepareWith<Erase>,
      .may_fail = MayAlwaysFail,
      .updates_in_place = true,
  });
  registry.Add({
      .name = "list_resize",
      .summary = "`list` cut or extended to `size` elements. New ones are "
                 "unset, and reading one is an error.",
      .operands = {"list", "size"},
      .types = ListAndIntegerTypes,
      .shapes = SameListShapes,
      .prepare = PrepareWith<Resize>,
      .may_fail = MayAlwaysFail,
      .updates_in_place = true,
  });
}

}  // namespace mlrt::internal
