// Ops that turn a whole list into a tensor, or a tensor into a list.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "kernels/common/copy.h"
#include "kernels/common/move_rules.h"
#include "kernels/list/unset_elements.h"
#include "kernels/shape/pieces.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"
#include "runtime/value/list.h"

namespace mlrt::internal {
namespace {

// Calls `visit(index, element)` for each element, all of which must be set.
absl::Status ForEachElement(
    KernelCall& call, const Value& list,
    absl::FunctionRef<absl::Status(int64_t, const Value&)> visit) {
  for (int64_t i = 0; i < ListSize(list); ++i) {
    MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
    MLRT_ASSIGN_OR_RETURN(const Value element, ListGet(list, i, call.budget()));
    if (element.is_none()) {
      return Invalid("element ", i, " of the list was never set");
    }
    MLRT_RETURN_IF_ERROR(visit(i, element));
  }
  return absl::OkStatus();
}

absl::Status JoinTypes(RuleContext& context) {
  context.result() = Type::TensorOf(context.dtype(0));
  return context.ExpectList(0);
}

// What list_stack gives for an empty list, once its attribute is checked.
std::optional<Shape> EmptyStackShape(const RuleContext& context) {
  if (!context.Has("empty_shape")) return std::nullopt;
  return Shape::From(context.Ints("empty_shape"))->WithAxis(0, 0);
}

absl::Status StackTypes(RuleContext& context) {
  if (context.num_operands() == 2) {
    if (context.Has("empty_shape"))
      return Invalid("takes `element_shape` or `empty_shape`, but not both");
    MLRT_RETURN_IF_ERROR(context.ExpectInteger(1));
  }
  if (context.Has("empty_shape")) {
    MLRT_ASSIGN_OR_RETURN(const Shape row,
                          Shape::From(context.Ints("empty_shape")));
    MLRT_RETURN_IF_ERROR(CheckRank(row.rank() + 1));
  }
  return JoinTypes(context);
}

absl::Status StackShapes(RuleContext& context) {
  const Shape element = ElementShape(context, 1);
  const std::optional<Shape> empty = EmptyStackShape(context);
  Shape& result = context.result().shape;
  if (context.type(0).is_vacant && empty) {
    result = *empty;
  } else if (element.has_rank() && element.rank() < kMaxRank) {
    result = element.WithAxis(0, kUnknownDim);
    if (empty) result = Shape::Join(result, *empty);
  }
  return absl::OkStatus();
}

absl::Status CannotStack(int64_t i, const Value& element, const Shape& row) {
  return Invalid("cannot stack element ", i, " of shape ", element.shape(),
                 " on elements of shape ", row);
}

absl::Status Stack(KernelCall& call, const std::optional<Shape>& empty) {
  // On its last use the list ends here, and leaves its rows to the result.
  const Value list = call.Take(0);
  Value& result = call.result();
  if (ListSize(list) == 0) {
    if (!empty) return Invalid("cannot stack an empty list of unknown shape");
    return result.Reset(list.dtype(), *empty, call.budget());
  }
  if (Value rows = ListPackedRows(list); !rows.is_none()) {
    result = std::move(rows);
    return absl::OkStatus();
  }
  // The shapes come first, so that a mismatch is not reported as a lack of
  // memory.
  Shape row;
  MLRT_RETURN_IF_ERROR(
      ForEachElement(call, list, [&](int64_t i, const Value& element) {
        if (i == 0) row = element.shape();
        if (element.shape() == row) return absl::OkStatus();
        return CannotStack(i, element, row);
      }));
  MLRT_RETURN_IF_ERROR(CheckRank(row.rank() + 1));
  MLRT_RETURN_IF_ERROR(result.Reset(
      list.dtype(), row.WithAxis(0, ListSize(list)), call.budget()));
  const int64_t bytes = BytesFrom(Type::Of(result), 1);
  return ForEachElement(call, list, [&](int64_t i, const Value& element) {
    return CopyRuns(call.host(), call.out<std::byte>() + i * bytes,
                    element.data<std::byte>(), bytes, {});
  });
}

// `known` is what the program's types say of the elements.
absl::Status StackWithZeros(KernelCall& call, const Shape& known) {
  const Value list = call.Take(0);
  if (Value rows = ListPackedRows(list); !rows.is_none()) {
    call.result() = std::move(rows);
    return absl::OkStatus();
  }
  MLRT_ASSIGN_OR_RETURN(
      const Shape row, UnsetShape(list, call.operand(1), known, call.budget()));
  MLRT_RETURN_IF_ERROR(CheckRank(row.rank() + 1));
  MLRT_RETURN_IF_ERROR(
      MakeZeros(call, list.dtype(), row.WithAxis(0, ListSize(list))));
  const int64_t bytes = BytesFrom(Type::Of(call.result()), 1);
  for (int64_t i = 0; i < ListSize(list); ++i) {
    MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
    MLRT_ASSIGN_OR_RETURN(const Value element, ListGet(list, i, call.budget()));
    if (element.is_none()) continue;
    if (element.shape() != row) return CannotStack(i, element, row);
    MLRT_RETURN_IF_ERROR(CopyRuns(call.host(),
                                  call.out<std::byte>() + i * bytes,
                                  element.data<std::byte>(), bytes, {}));
  }
  return absl::OkStatus();
}

absl::Status PrepareStack(PrepareContext& context) {
  if (context.num_operands() == 2) {
    return context.BindValues(
        [known = ElementShape(context, 1)](KernelCall& call) {
          return StackWithZeros(call, known);
        });
  }
  return context.BindValues(
      [empty = EmptyStackShape(context)](KernelCall& call) {
        return Stack(call, empty);
      });
}

absl::Status ConcatShapes(RuleContext& context) {
  const Shape& element = context.shape(0);
  if (context.type(0).is_vacant || !element.has_rank()) return absl::OkStatus();
  MLRT_ASSIGN_OR_RETURN(const int axis, AxisAttribute(context, element.rank()));
  context.result().shape = element;
  context.result().shape[axis] = kUnknownDim;
  return absl::OkStatus();
}

absl::Status Concat(KernelCall& call, int64_t given_axis) {
  const Value& list = call.operand(0);
  if (ListSize(list) == 0) return Invalid("cannot concatenate an empty list");
  Shape shape;
  int axis = 0;
  MLRT_RETURN_IF_ERROR(ForEachElement(
      call, list, [&](int64_t i, const Value& element) -> absl::Status {
        if (i > 0) return AppendShape(shape, element.shape(), axis);
        shape = element.shape();
        MLRT_ASSIGN_OR_RETURN(axis, NormalizeAxis(given_axis, shape.rank()));
        return absl::OkStatus();
      }));
  MLRT_RETURN_IF_ERROR(call.result().Reset(list.dtype(), shape, call.budget()));
  PieceCursor cursor(list.dtype(), shape, axis);
  return ForEachElement(call, list, [&](int64_t, const Value& element) {
    return cursor.Write(call.host(), element, call.out<std::byte>());
  });
}

absl::Status PrepareConcat(PrepareContext& context) {
  return context.BindValues([axis = context.Int("axis")](KernelCall& call) {
    return Concat(call, axis);
  });
}

absl::Status JoinRowsTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(JoinTypes(context));
  context.result(1) = Type::TensorOf(DType::kI64);
  MLRT_RETURN_IF_ERROR(context.ExpectInteger(1));
  return context.ExpectInteger(2);
}

absl::Status JoinRowsShapes(RuleContext& context) {
  context.result(1).shape = {kUnknownDim};
  Shape element = ElementShape(context, 1);
  if (element.rank() < 1) return absl::OkStatus();
  element[0] = kUnknownDim;
  context.result(0).shape = element;
  return absl::OkStatus();
}

// Sets result 1 to the length of each element. The other arguments are lengths
// for the unset ones, and may be unknown.
absl::Status MeasureElements(KernelCall& call, int64_t declared,
                             int64_t common) {
  const Value& list = call.operand(0);
  const Value& given = call.operand(2);
  MLRT_RETURN_IF_ERROR(
      call.result(1).Reset(DType::kI64, {ListSize(list)}, call.budget()));
  for (int64_t i = 0; i < ListSize(list); ++i) {
    MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
    MLRT_ASSIGN_OR_RETURN(const Value element, ListGet(list, i, call.budget()));
    const int64_t length = !element.is_none()         ? element.shape()[0]
                           : declared != kUnknownDim  ? declared
                           : i < given.num_elements() ? IndexAt(given, i)
                                                      : common;
    if (length < 0 || length > kMaxElements)
      return Invalid("element ", i, " was never set, and has no known length");
    call.out<int64_t>(1)[i] = length;
  }
  return absl::OkStatus();
}

// `known` is what the program's types say of the result.
absl::Status JoinRows(KernelCall& call, const Shape& known) {
  const Value& list = call.operand(0);
  Shape shape = DeclaredShape(call.operand(1));
  const int64_t declared = shape.rank() > 0 ? shape[0] : kUnknownDim;
  if (shape.rank() > 0) shape[0] = kUnknownDim;
  if (shape.is_scalar() || !Refine(shape, known))
    return Invalid("cannot join elements of shape ", shape);
  std::optional<int64_t> common;
  for (int64_t i = 0; i < ListSize(list); ++i) {
    MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
    MLRT_ASSIGN_OR_RETURN(const Value element, ListGet(list, i, call.budget()));
    if (element.is_none()) continue;
    const Shape& own = element.shape();
    if (own.is_scalar() || !Refine(shape, own))
      return Invalid("cannot join element ", i, " of shape ", own, " to ",
                     shape);
    shape[0] = kUnknownDim;
    common = common.value_or(own[0]) == own[0] ? own[0] : kUnknownDim;
  }
  if (shape.has_rank()) shape[0] = 0;
  if (!shape.is_static())
    return Invalid("no element of the list is set, and their shape is unknown");
  MLRT_RETURN_IF_ERROR(
      MeasureElements(call, declared, common.value_or(kUnknownDim)));
  const int64_t* lengths = call.out<int64_t>(1);
  for (int64_t i = 0; i < ListSize(list); ++i) {
    shape[0] += lengths[i];
    if (!shape.is_within_limit()) return TooManyElements(shape);
  }
  MLRT_RETURN_IF_ERROR(MakeZeros(call, list.dtype(), shape));
  PieceCursor cursor(list.dtype(), shape, 0);
  for (int64_t i = 0; i < ListSize(list); ++i) {
    MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
    MLRT_ASSIGN_OR_RETURN(const Value element, ListGet(list, i, call.budget()));
    if (element.is_none()) {
      cursor.Skip(lengths[i]);
    } else {
      MLRT_RETURN_IF_ERROR(
          cursor.Write(call.host(), element, call.out<std::byte>()));
    }
  }
  return absl::OkStatus();
}

absl::Status PrepareJoinRows(PrepareContext& context) {
  return context.BindValues([known = context.result().shape](KernelCall& call) {
    return JoinRows(call, known);
  });
}

absl::Status SplitTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(TensorThenIntegers(context));
  context.result() = Type::ListOf(context.dtype(0));
  return absl::OkStatus();
}

// The size of every piece along an axis of `length`, if that is one number.
absl::StatusOr<int64_t> CommonPieceSize(const RuleContext& context,
                                        int64_t length) {
  if (context.num_operands() == 1) return 1;
  MLRT_ASSIGN_OR_RETURN(const IntList sizes, IntList::Of(context, 1));
  if (!sizes.is_known()) return kUnknownDim;
  if (sizes.value->is_scalar()) {
    const int64_t size = sizes[0];
    if (size < 1) return Invalid("a piece cannot have size ", size);
    if (length == kUnknownDim) return size == 1 ? 1 : kUnknownDim;
    return size >= length ? length : length % size == 0 ? size : kUnknownDim;
  }
  MLRT_RETURN_IF_ERROR(CheckPieceSizes(sizes, length).status());
  for (int64_t i = 1; i < sizes.size; ++i) {
    if (sizes[i] != sizes[0]) return kUnknownDim;
  }
  return sizes.size == 0 ? kUnknownDim : sizes[0];
}

absl::Status SplitShapes(RuleContext& context) {
  const Shape& x = context.shape(0);
  if (!x.has_rank()) return absl::OkStatus();
  MLRT_ASSIGN_OR_RETURN(const int axis, AxisAttribute(context, x.rank()));
  context.result().shape = x;
  MLRT_ASSIGN_OR_RETURN(context.result().shape[axis],
                        CommonPieceSize(context, x[axis]));
  return absl::OkStatus();
}

absl::Status Split(KernelCall& call, int axis, const Value& sizes) {
  const Value& x = call.operand(0);
  const int64_t length = x.shape()[axis];
  const IntList list = {sizes.num_elements(), &sizes};
  int64_t count = list.size;
  int64_t rest = 0;
  if (sizes.is_scalar()) {
    count = length == 0 ? 0 : (length - 1) / list[0] + 1;
  } else {
    MLRT_ASSIGN_OR_RETURN(rest, CheckPieceSizes(list, length));
  }
  MLRT_ASSIGN_OR_RETURN(call.result(), NewList(x.dtype(), call.budget()));
  PieceCursor cursor(x.dtype(), x.shape(), axis);
  Shape shape = x.shape();
  Value piece;
  for (int64_t i = 0; i < count; ++i) {
    MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
    if (sizes.is_scalar()) {
      shape[axis] = std::min(list[0], length - i * list[0]);
    } else {
      shape[axis] = list[i] == -1 ? rest : list[i];
    }
    MLRT_RETURN_IF_ERROR(piece.Reset(x.dtype(), shape, call.budget()));
    MLRT_RETURN_IF_ERROR(cursor.Read(call.host(), x.data<std::byte>(), piece));
    MLRT_RETURN_IF_ERROR(ListPush(call.result(), piece, call.budget()));
  }
  return absl::OkStatus();
}

absl::Status PrepareSplit(PrepareContext& context) {
  return context.BindValues(
      [axis = *AxisAttribute(context, context.shape(0).rank()),
       has_sizes = context.num_operands() == 2](KernelCall& call) {
        return Split(call, axis,
                     has_sizes ? call.operand(1) : Value::Of<int64_t>(1));
      });
}

}  // namespace

void AddStackOps(OpRegistry& registry) {
  registry.Add({
      .name = "list_stack",
      .summary = "The elements of `list` as the rows of one tensor. An empty "
                 "list gives no rows of `empty_shape`, or fails without it. "
                 "With `element_shape` instead, unset elements are zeros. "
                 "There -1 is an unknown size and a scalar an unknown rank, "
                 "which the elements that are set decide.",
      .operands = {"list", "element_shape"},
      .optional_operands = 1,
      .attributes = {AttributeSpec::Optional("empty_shape",
                                             AttributeKind::kInts)},
      .types = StackTypes,
      .shapes = StackShapes,
      .prepare = PrepareStack,
      .may_fail = MayAlwaysFail,
  });
  registry.Add({
      .name = "list_concat",
      .summary = "Joins the elements of `list` along `axis`. There must be at "
                 "least one.",
      .operands = {"list"},
      .attributes = {AttributeSpec::Default("axis", 0)},
      .types = JoinTypes,
      .shapes = ConcatShapes,
      .prepare = PrepareConcat,
      .may_fail = MayAlwaysFail,
  });
  registry.Add({
      .name = "list_join_rows",
      .summary = "Joins the elements of `list` along axis 0, and gives the "
                 "length of each too. An unset element is zeros. Its length is "
                 "that of `element_shape`, which is as for `list_stack`, or "
                 "else its entry in `lengths`, or else the one that all set "
                 "elements have.",
      .operands = {"list", "element_shape", "lengths"},
      .num_results = 2,
      .types = JoinRowsTypes,
      .shapes = JoinRowsShapes,
      .prepare = PrepareJoinRows,
      .may_fail = MayAlwaysFail,
  });
  registry.Add({
      .name = "list_split",
      .summary = "Cuts `x` along `axis` into a list. `sizes` is a vector as "
                 "for `split`, or a scalar size for every piece but a smaller "
                 "last one. It is 1 by default.",
      .operands = {"x", "sizes"},
      .optional_operands = 1,
      .attributes = {AttributeSpec::Default("axis", 0)},
      .types = SplitTypes,
      .shapes = SplitShapes,
      .prepare = PrepareSplit,
  });
}

}  // namespace mlrt::internal
