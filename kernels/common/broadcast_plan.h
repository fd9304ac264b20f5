#ifndef MLRT_KERNELS_COMMON_BROADCAST_PLAN_H_
#define MLRT_KERNELS_COMMON_BROADCAST_PLAN_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/common/work_ranges.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

// The axes of a result that operands broadcast to, innermost first. Those of
// length 1 are left out, and neighbors that every operand treats alike are
// merged. So most results have only two: rows and columns.
struct MergedAxes {
  // `operands` has a bit for each that has the axis.
  void AddOuter(int64_t length, uint64_t operands) {
    if (length == 1) return;
    if (rank > 0 && varying[rank - 1] == operands) {
      dims[rank - 1] *= length;
    } else {
      dims[rank] = length;
      varying[rank++] = operands;
    }
  }
  bool Varies(int operand, int axis) const {
    return (varying[axis] >> operand & 1) != 0;
  }

  int rank = 0;
  int64_t dims[kMaxRank] = {1, 1};
  uint64_t varying[kMaxRank] = {};
};

// Whether `shape` is more than 1 long on an axis, where the last is 1.
inline bool HasAxis(const Shape& shape, int from_end) {
  return shape.rank() >= from_end && shape[shape.rank() - from_end] != 1;
}

// How an op's operands lie over its result, which must have elements.
class BroadcastPlan {
 public:
  // Consecutive results: whole rows, or a part of one.
  struct Patch {
    int64_t start = 0;
    int32_t rows = 0;
    int32_t columns = 0;
    int64_t index[kMaxRank] = {};  // Of the first result, innermost axis first.
  };

  BroadcastPlan(const RuleContext& context, double nanos_per_element);

  bool is_one_patch() const { return axes_.rank <= 2 && !ranges_.is_split(); }
  Patch FirstPatch() const { return PatchAt(0, axes_.dims[0] * axes_.dims[1]); }
  // Covers the result with patches, maybe on several threads.
  absl::Status ForEachPatch(KernelHost& host,
                            absl::FunctionRef<void(const Patch&)> visit) const;

  // The element of `operand` that lies over the first result of `patch`.
  int64_t Offset(const Patch& patch, int operand) const;
  Grid GridOf(const Patch& patch) const {
    return {patch.rows,
            patch.columns,
            {StepsOf(patch, 0), StepsOf(patch, 1), StepsOf(patch, 2)}};
  }

 private:
  // Keeps a patch's size within 32 bits.
  static constexpr int64_t kLargestPatch = int64_t{1} << 30;

  Grid::Steps StepsOf(const Patch& patch, int operand) const {
    const int32_t column = axes_.Varies(operand, 0);
    if (!axes_.Varies(operand, 1)) return {.row = 0, .column = column};
    return {.row = column != 0 ? patch.columns : 1, .column = column};
  }
  // The largest patch within results [begin, end) that starts at `begin`.
  Patch PatchAt(int64_t begin, int64_t end) const;

  WorkRanges ranges_;
  MergedAxes axes_;
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_COMMON_BROADCAST_PLAN_H_
