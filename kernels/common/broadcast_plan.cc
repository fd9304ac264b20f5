#include "kernels/common/broadcast_plan.h"

#include <algorithm>
#include <cstdint>

namespace mlrt::internal {

BroadcastPlan::BroadcastPlan(const RuleContext& context,
                             double nanos_per_element)
    : ranges_(context.result().shape.num_elements(), nanos_per_element) {
  const Shape& result = context.result().shape;
  for (int from_end = 1; from_end <= result.rank(); ++from_end) {
    uint64_t varying = 0;
    for (int i = 0; i < context.num_operands(); ++i)
      varying |= uint64_t{HasAxis(context.shape(i), from_end)} << i;
    axes_.AddOuter(result[result.rank() - from_end], varying);
  }
}

BroadcastPlan::Patch BroadcastPlan::PatchAt(int64_t begin, int64_t end) const {
  Patch patch = {.start = begin};
  for (int axis = 0; begin > 0; ++axis) {
    patch.index[axis] = begin % axes_.dims[axis];
    begin /= axes_.dims[axis];
  }
  const int64_t room = std::min(end - patch.start, kLargestPatch);
  patch.columns = std::min(room, axes_.dims[0] - patch.index[0]);
  patch.rows =
      axes_.dims[1] - patch.index[1] > 1 && patch.columns == axes_.dims[0]
          ? std::min(room / axes_.dims[0], axes_.dims[1] - patch.index[1])
          : 1;
  return patch;
}

absl::Status BroadcastPlan::ForEachPatch(
    KernelHost& host, absl::FunctionRef<void(const Patch&)> visit) const {
  return ranges_.ForEach(host, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const Patch patch = PatchAt(begin, end);
      visit(patch);
      begin += patch.rows * patch.columns;
    }
  });
}

int64_t BroadcastPlan::Offset(const Patch& patch, int operand) const {
  int64_t offset = 0;
  for (int axis = axes_.rank - 1; axis >= 0; --axis) {
    if (axes_.Varies(operand, axis))
      offset = offset * axes_.dims[axis] + patch.index[axis];
  }
  return offset;
}

}  // namespace mlrt::internal
