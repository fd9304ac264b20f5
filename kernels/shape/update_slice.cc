// The op that replaces a box of a tensor, as loops with a cache of fixed size
// do.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/common/copy.h"
#include "kernels/common/move_rules.h"
#include "kernels/common/native_forms.h"
#include "kernels/common/native_update.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

enum Operand : uint8_t { kX, kUpdate, kStarts };

absl::Status UpdateSliceTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(kX));
  context.result() = Type::TensorOf(context.dtype(kX));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(kUpdate, context.dtype(kX)));
  return context.ExpectInteger(kStarts);
}

absl::Status UpdateSliceShapes(RuleContext& context) {
  const Shape& update = context.shape(kUpdate);
  Shape x = Shape::OfRank(update.rank());
  bool fits = Refine(x, context.shape(kX));
  for (int axis = 0; fits && axis < update.rank(); ++axis)
    fits = x[axis] == kUnknownDim || update[axis] <= x[axis];
  MLRT_RETURN_IF_ERROR(context.Expect(fits, kUpdate, "a box that fits in 'x'"));
  Shape starts = {x.has_rank() ? x.rank() : kUnknownDim};
  context.result().shape = x;
  return context.Expect(Refine(starts, context.shape(kStarts)), kStarts,
                        "one index for each axis");
}

absl::Status PrepareUpdateSlice(PrepareContext& context) {
  const Shape& x = context.shape(kX);
  const Shape& update = context.shape(kUpdate);
  StridedCopy copy(BytesFrom(context.type(kX), x.rank()));
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    copy.AddOuterAxis({update[axis], BytesFrom(context.type(kUpdate), axis + 1),
                       BytesFrom(context.type(kX), axis + 1)});
  }
  return context.BindValues([copy, x, update](KernelCall& call) {
    Value& result = PassOnFirstOperand(call, 3);
    if (update.num_elements() == 0) return absl::OkStatus();
    MLRT_RETURN_IF_ERROR(result.MakeWritable(call.budget()));
    size_t first = 0;
    for (int axis = 0; axis < x.rank(); ++axis) {
      first = first * x[axis] +
              std::clamp<int64_t>(IndexAt(call.operand(kStarts), axis), 0,
                                  x[axis] - update[axis]);
    }
    return copy.Run(call.host(),
                    call.out<std::byte>() + first * SizeOf(result.dtype()),
                    call.in<std::byte>(kUpdate));
  });
}

// Where the box starts, counted in elements.
native::Id NativeCorner(NativeContext& context) {
  using native::Condition;
  using native::Op;
  native::Builder& builder = context.builder();
  const Shape& x = context.shape(kX);
  const native::Elements starts = context.elements(kStarts);
  const native::Id zero = builder.Constant(0);
  native::Id corner = zero;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const native::Id last =
        builder.Add(LengthAlong(context, axis), -context.shape(kUpdate)[axis]);
    builder.Guard(builder.Compare(Condition::kLessEqual, zero, last));
    native::Id start = builder.IntegerOf(starts[axis], context.dtype(kStarts));
    CountReadAt(context, start);
    if (context.dtype(kStarts) != DType::kU64 && !builder.IsCounter(start))
      start = builder.Select(builder.Compare(Condition::kLess, start, zero),
                             zero, start);
    start = builder.Select(builder.Compare(Condition::kBelow, last, start),
                           last, start);
    const native::Id stride = builder.Constant(x.Product(axis + 1, x.rank()));
    corner = builder.Integer(Op::kAdd, corner,
                             builder.Integer(Op::kMul, start, stride));
  }
  return corner;
}

void NativeUpdateSlice(NativeContext& context) {
  const Shape& x = context.shape(kX);
  const Shape& box = context.shape(kUpdate);
  if (!box.is_static() || box.num_elements() == 0) return;
  // A run goes from this axis on.
  int first = std::max(x.rank() - 1, 0);
  while (first > 0 && box[first] == x[first]) --first;
  const int64_t runs = box.Product(0, first);
  const int64_t length = box.Product(first, box.rank());
  NativeUpdate update(context,
                      {.operand = kUpdate,
                       .count = runs,
                       .length = length,
                       .are_aligned = box.is_scalar() || box[first] == 1});
  if (!update.is_in_place() && context.constant(kStarts) != nullptr)
    return MoveElements(context, 0b011);
  if (!update.is_possible()) return;
  const native::Id corner = NativeCorner(context);
  std::vector<native::Id> positions;
  for (int64_t run = 0; run < runs; ++run) {
    int64_t offset = 0;
    for (int axis = 0; axis < first; ++axis)
      offset += run / box.Product(axis + 1, first) % box[axis] *
                x.Product(axis + 1, x.rank());
    positions.push_back(context.builder().Add(corner, offset));
  }
  update.SetResult(positions);
}

}  // namespace

void AddUpdateSliceOps(OpRegistry& registry) {
  registry.Add({
      .name = "update_slice",
      .summary =
          "`x` with `update` in place of the box at `starts`, which are "
          "clamped so that it fits. On the last use of `x` it is written "
          "in place.",
      .operands = {"x", "update", "starts"},
      .types = UpdateSliceTypes,
      .shapes = UpdateSliceShapes,
      .prepare = PrepareUpdateSlice,
      .cost =
          [](const RuleContext& context) {
            return CostOfCopying(BytesFrom(context.type(kUpdate), 0));
          },
      .updates_in_place = true,
      .native = NativeUpdateSlice,
  });
}

}  // namespace mlrt::internal
