#include "kernels/index/native_indices.h"

#include <cstdint>
#include <vector>

#include "kernels/common/move_rules.h"
#include "kernels/common/native_forms.h"

namespace mlrt::internal {
namespace {

using native::Condition;
using native::Id;
using native::Op;

Id GuardedIndex(NativeContext& context, const native::Element& element,
                int axis, bool allow_negative) {
  native::Builder& builder = context.builder();
  const Id length = LengthAlong(context, axis);
  Id index = builder.IntegerOf(element, context.dtype(1));
  CountReadAt(context, index);
  if (allow_negative && context.dtype(1) != DType::kU64 &&
      !builder.IsCounter(index)) {
    index = builder.Select(
        builder.Compare(Condition::kLess, index, builder.Constant(0)),
        builder.Integer(Op::kAdd, index, length), index);
  }
  builder.Guard(builder.Compare(Condition::kBelow, index, length));
  return index;
}

}  // namespace

bool HasFewIndices(const NativeContext& context) {
  const int64_t count = context.shape(1).num_elements();
  return count > 0 && count <= kMostNativeIntegers;
}

std::vector<Id> NativeIndices(NativeContext& context, int axis,
                              bool allow_negative) {
  std::vector<Id> indices;
  for (const native::Element& element : context.elements(1))
    indices.push_back(GuardedIndex(context, element, axis, allow_negative));
  return indices;
}

NativeRuns NativeRuns::AtTuples(NativeContext& context) {
  NativeRuns runs(context);
  if (!HasFewIndices(context) || !HasStaticRows(context)) return runs;
  const Shape& x = context.shape(0);
  const auto depth = static_cast<int>(context.shape(1).back());
  runs.count_ = context.shape(1).num_elements() / depth;
  runs.length_ = x.Product(depth, x.rank());
  return runs;
}

NativeRuns NativeRuns::AtElements(NativeContext& context) {
  NativeRuns runs(context);
  const Shape& x = context.shape(0);
  runs.axis_ = *AxisAttribute(context, x.rank());
  // The rule has not checked that the indices fit an open dimension.
  if (HasFewIndices(context) &&
      (runs.axis_ == 0 ? HasStaticRows(context) : x.is_static()))
    runs.count_ = context.shape(1).num_elements();
  return runs;
}

std::vector<Id> NativeRuns::Positions() const {
  native::Builder& builder = context_.builder();
  const Shape& x = context_.shape(0);
  const Shape& shape = context_.shape(1);
  const native::Elements indices = context_.elements(1);
  auto index = indices.begin();
  std::vector<Id> positions(count_, builder.Constant(0));
  for (int64_t run = 0; run < count_; ++run) {
    const int depth = axis_ >= 0 ? x.rank() : static_cast<int>(shape.back());
    for (int axis = 0; axis < depth; ++axis) {
      const Id place =
          axis_ < 0 || axis == axis_
              ? GuardedIndex(context_, *index++, axis, /*allow_negative=*/true)
              : builder.Constant(run / shape.Product(axis + 1, depth) %
                                 shape[axis]);
      const Id stride = builder.Constant(x.Product(axis + 1, x.rank()));
      positions[run] = builder.Integer(
          Op::kAdd, positions[run], builder.Integer(Op::kMul, place, stride));
    }
  }
  return positions;
}

}  // namespace mlrt::internal
