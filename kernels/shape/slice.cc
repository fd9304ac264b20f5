// Ops that step through a tensor along each axis, forwards or backwards.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "kernels/common/copy.h"
#include "kernels/common/move_rules.h"
#include "kernels/common/native_forms.h"
#include "kernels/common/work_ranges.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

// Where a result starts along one axis of the operand, and how it steps.
struct Walk {
  int64_t start = 0;
  int64_t step = 1;
};
using Walks = std::array<Walk, kMaxRank>;

absl::Status BindWalks(PrepareContext& context, const Walks& walks) {
  const Shape& x = context.shape(0);
  int64_t stride = BytesFrom(context.type(0), x.rank());
  int64_t offset = 0;
  StridedCopy copy(stride);
  for (int axis = x.rank() - 1; axis >= 0; stride *= x[axis--]) {
    copy.AddOuterAxis(context.result().shape[axis], walks[axis].step * stride);
    offset += walks[axis].start * stride;
  }
  return copy.Bind(context, offset);
}

// Clamps a range to an axis as ONNX does, and returns its number of elements.
int64_t ClampRange(int64_t length, int64_t end, Walk& walk) {
  if (length == 0) {
    walk = {};
    return 0;
  }
  if (walk.start < 0) walk.start += length;
  if (end < 0) end += length;
  walk.step = std::clamp(walk.step, -length, length);
  if (walk.step > 0) {
    walk.start = std::clamp<int64_t>(walk.start, 0, length);
    const int64_t span = std::clamp(end, walk.start, length) - walk.start;
    return walk.step == 1 ? span : CeilDiv(span, walk.step);
  }
  walk.start = std::clamp<int64_t>(walk.start, 0, length - 1);
  const int64_t span = walk.start - std::clamp<int64_t>(end, -1, walk.start);
  return (span - walk.step - 1) / -walk.step;
}

// Sets the result's shape and `walks`, as far as they are known.
absl::Status PlanSlice(const RuleContext& context, Shape& result,
                       Walks& walks) {
  enum Operand : uint8_t { kStarts = 1, kEnds, kAxes, kSteps };
  IntList lists[kSteps + 1];
  int64_t count = kUnknownDim;
  for (int i = kStarts; i < context.num_operands(); ++i) {
    MLRT_ASSIGN_OR_RETURN(lists[i], IntList::PerAxis(context, i));
    if (count == kUnknownDim) count = lists[i].size;
    if (lists[i].size != kUnknownDim && lists[i].size != count) {
      return Invalid("starts, ends, axes and steps differ in length");
    }
  }
  const bool has_axes = context.num_operands() > kAxes;
  const bool has_steps = context.num_operands() > kSteps;
  const Shape& x = context.shape(0);
  if (!x.has_rank() || count == kUnknownDim ||
      (has_axes && !lists[kAxes].is_known())) {
    result = Shape::OfRank(x.rank());
    return absl::OkStatus();
  }
  MLRT_ASSIGN_OR_RETURN(const AxisList axes,
                        has_axes ? AxisList::From(lists[kAxes], x.rank())
                                 : AxisList::Leading(count, x.rank()));
  const bool is_known = lists[kStarts].is_known() && lists[kEnds].is_known() &&
                        (!has_steps || lists[kSteps].is_known());
  result = x;
  for (int i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    if (!is_known || x[axis] == kUnknownDim) {
      result[axis] = kUnknownDim;
      continue;
    }
    walks[axis] = {lists[kStarts][i], has_steps ? lists[kSteps][i] : 1};
    if (walks[axis].step == 0) return Invalid("a step cannot be 0");
    result[axis] = ClampRange(x[axis], lists[kEnds][i], walks[axis]);
  }
  return absl::OkStatus();
}

absl::Status SliceShapes(RuleContext& context) {
  Walks walks;
  return PlanSlice(context, context.result().shape, walks);
}

absl::Status PrepareSlice(PrepareContext& context) {
  Walks walks;
  MLRT_RETURN_IF_ERROR(PlanSlice(context, context.result().shape, walks));
  return BindWalks(context, walks);
}

std::optional<Rearrangement> AsSlice(const RuleContext& context, int) {
  const Shape& x = context.shape(0);
  Shape result;
  Walks walks;
  if (x.is_scalar() || !PlanSlice(context, result, walks).ok())
    return std::nullopt;
  const int last = x.rank() - 1;
  for (int axis = 0; axis <= last; ++axis) {
    if (walks[axis].step != 1 || (axis < last && result[axis] != x[axis]))
      return std::nullopt;
  }
  return Rearrangement{Rearrangement::Kind::kSlice, walks[last].start};
}

// Also takes a window of a fixed length that slides along one axis.
void NativeSlice(NativeContext& context) {
  if (context.result().shape.is_static()) return MoveElements(context, 1);
  int64_t settings[] = {0, 1};  // The axis and the step.
  for (int i = 1; i < context.num_operands(); ++i) {
    if (context.shape(i).num_elements() != 1 || context.dtype(i) == DType::kU64)
      return;
    if (i < 3) continue;
    if (context.constant(i) == nullptr) return;
    settings[i - 3] = IndexAt(*context.constant(i));
  }
  native::Builder& builder = context.builder();
  const auto bound = [&](int i) {
    return builder.IntegerOf(context.elements(i)[0], context.dtype(i));
  };
  const native::Id start = bound(1);
  const int64_t length = builder.Difference(bound(2), start).value_or(0);
  const int axis = *NormalizeAxis(settings[0], context.shape(0).rank());
  if (settings[1] != 1 || length <= 0 || length > native::kMostReadElements)
    return;
  Shape& result = context.result().shape;
  const Shape unknown = result;
  result = context.shape(0);
  result[axis] = length;
  if (!result.is_within_limit() || !CanPickSlices(context, axis)) {
    result = unknown;
    return;
  }
  for (const auto& [low, high] :
       {std::pair(builder.Constant(0), start),
        std::pair(start, builder.Add(LengthAlong(context, axis), -length))})
    builder.Guard(builder.Compare(native::Condition::kLessEqual, low, high));
  CountReadAt(context, start);
  PickSlices(context, axis, {start}, length);
}

absl::Status ReverseShapes(RuleContext& context) {
  const Shape& x = context.shape(0);
  context.result().shape = x;
  MLRT_ASSIGN_OR_RETURN(const IntList axes, IntList::PerAxis(context, 1));
  if (!x.has_rank() || !axes.is_known()) return absl::OkStatus();
  return AxisList::From(axes, x.rank()).status();
}

absl::Status PrepareReverse(PrepareContext& context) {
  const Shape& x = context.shape(0);
  const AxisList axes = *AxisList::From(*IntList::Of(context, 1), x.rank());
  Walks walks;
  for (int i = 0; i < axes.size(); ++i) walks[axes[i]] = {x[axes[i]] - 1, -1};
  return BindWalks(context, walks);
}

}  // namespace

void AddSliceOps(OpRegistry& registry) {
  registry.Add({
      .name = "slice",
      .summary = "The part of `x` from `starts` up to `ends`, by `steps`, "
                 "along `axes` or the first axes. Negative bounds count from "
                 "the end, and all are clamped to the axis.",
      .operands = {"x", "starts", "ends", "axes", "steps"},
      .optional_operands = 2,
      .types = TensorThenIntegers,
      .shapes = SliceShapes,
      .prepare = PrepareSlice,
      .cost = CostOfWritingResult,
      .rearrangement = AsSlice,
      .native = NativeSlice,
      .batching = Batching::kFirstOperand,
  });
  registry.Add({
      .name = "reverse",
      .summary = "`x` with the order along each of `axes` reversed.",
      .operands = {"x", "axes"},
      .types = TensorThenIntegers,
      .shapes = ReverseShapes,
      .prepare = PrepareReverse,
      .native = NativeMove<>,
      .batching = Batching::kFirstOperand,
  });
}

}  // namespace mlrt::internal
