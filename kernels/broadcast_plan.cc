#include "kernels/broadcast_plan.h"

#include <algorithm>
#include <cstdint>

namespace mlrt::internal {

BroadcastPlan::BroadcastPlan(const RuleContext& context, const Shape& result,
                             double nanos_per_element, uint64_t operands)
    : ranges_(result.num_elements(), nanos_per_element) {
  for (int from_end = 1; from_end <= result.rank(); ++from_end) {
    const int64_t dim = result[result.rank() - from_end];
    if (dim == 1) continue;
    uint64_t varying = 0;
    for (int i = 0; i < context.num_operands(); ++i) {
      const Shape& shape = context.shape(i);
      if (shape.rank() >= from_end && shape[shape.rank() - from_end] != 1) {
        varying |= uint64_t{1} << i;
      }
    }
    varying &= operands;
    if (rank_ > 0 && varying_[rank_ - 1] == varying) {
      dims_[rank_ - 1] *= dim;
    } else {
      dims_[rank_] = dim;
      varying_[rank_++] = varying;
    }
  }
}

BroadcastPlan::Patch BroadcastPlan::PatchAt(int64_t begin, int64_t end) const {
  Patch patch = {.start = begin};
  for (int axis = 0; begin > 0; ++axis) {
    patch.index[axis] = begin % dims_[axis];
    begin /= dims_[axis];
  }
  const int64_t room = std::min(end - patch.start, kLargestPatch);
  patch.columns = std::min(room, dims_[0] - patch.index[0]);
  patch.rows = dims_[1] - patch.index[1] > 1 && patch.columns == dims_[0]
                   ? std::min(room / dims_[0], dims_[1] - patch.index[1])
                   : 1;
  return patch;
}

absl::Status BroadcastPlan::ForEachPatch(
    KernelHost& host, absl::FunctionRef<void(const Patch&)> visit,
    int64_t largest_patch) const {
  return ranges_.ForEach(host, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const Patch patch = PatchAt(begin, std::min(end, begin + largest_patch));
      visit(patch);
      begin += patch.rows * patch.columns;
    }
  });
}

int64_t BroadcastPlan::Offset(const Patch& patch, int operand) const {
  int64_t offset = 0;
  for (int axis = rank_ - 1; axis >= 0; --axis) {
    if (Varies(operand, axis))
      offset = offset * dims_[axis] + patch.index[axis];
  }
  return offset;
}

}  // namespace mlrt::internal
