#include "kernels/common/move_rules.h"

#include <algorithm>
#include <cstdint>

#include "runtime/base/status.h"

namespace mlrt::internal {

absl::StatusOr<IntList> IntList::Of(const RuleContext& context, int operand) {
  const Shape& shape = context.shape(operand);
  if (shape.rank() > 1) {
    return context.Expect(false, operand, "a scalar or a vector");
  }
  const Value* value = context.value(operand);
  return IntList{value ? value->num_elements() : shape.num_elements(), value};
}

absl::StatusOr<IntList> IntList::PerAxis(const RuleContext& context,
                                         int operand) {
  MLRT_ASSIGN_OR_RETURN(const IntList list, Of(context, operand));
  MLRT_RETURN_IF_ERROR(CheckRank(list.size));
  return list;
}

absl::StatusOr<AxisList> AxisList::From(const IntList& axes, int rank) {
  AxisList list;
  for (int64_t i = 0; i < axes.size; ++i) {
    MLRT_RETURN_IF_ERROR(list.Add(axes[i], rank));
  }
  return list;
}

absl::StatusOr<AxisList> AxisList::Leading(int64_t count, int rank) {
  AxisList list;
  for (int64_t axis = 0; axis < count; ++axis) {
    MLRT_RETURN_IF_ERROR(list.Add(axis, rank));
  }
  return list;
}

absl::Status AxisList::Add(int64_t axis, int rank) {
  MLRT_ASSIGN_OR_RETURN(const int normal, NormalizeAxis(axis, rank));
  if (contains(normal)) return Invalid("axis ", axis, " is named twice");
  mask_ |= 1U << normal;
  axes_[size_++] = normal;
  return absl::OkStatus();
}

absl::Status TensorThenIntegers(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(0));
  for (int i = 1; i < context.num_operands(); ++i) {
    MLRT_RETURN_IF_ERROR(context.ExpectInteger(i));
  }
  for (int i = 0; i < context.num_results(); ++i) {
    context.result(i) = Type::TensorOf(context.dtype(0));
  }
  return absl::OkStatus();
}

absl::Status ExpectOneElement(const RuleContext& context, int operand) {
  const bool may_be_one = std::ranges::all_of(
      context.shape(operand),
      [](int64_t dim) { return dim == 1 || dim == kUnknownDim; });
  return context.Expect(may_be_one, operand, "a single number");
}

absl::StatusOr<int> AxisAttribute(const RuleContext& context, int rank) {
  return NormalizeAxis(context.Int("axis"), rank);
}

bool Refine(Shape& shape, const Shape& other) {
  if (!other.has_rank()) return true;
  if (!shape.has_rank()) shape = other;
  if (shape.rank() != other.rank()) return false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kUnknownDim) shape[axis] = other[axis];
    if (other[axis] != kUnknownDim && other[axis] != shape[axis]) return false;
  }
  return true;
}

absl::Status PrepareSameBytes(PrepareContext& context) {
  return context.BindBytesOfOperand();
}

double CostOfCopying(int64_t bytes) {
  constexpr double kBytesPerNanosecond = 24;
  return static_cast<double>(bytes) / kBytesPerNanosecond;
}

double CostOfNothing(const RuleContext&) { return 0; }

double CostOfWritingResult(const RuleContext& context) {
  return CostOfCopying(BytesFrom(context.result(), 0));
}

double CostOfSameBytes(const RuleContext& context) {
  return CostOfCopying(
      std::min<int64_t>(BytesFrom(context.result(), 0), kLargestCopiedView));
}

bool MayAlwaysFail(const RuleContext&) { return true; }

}  // namespace mlrt::internal
