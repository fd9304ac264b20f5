#ifndef MLRT_KERNELS_BROADCAST_PLAN_H_
#define MLRT_KERNELS_BROADCAST_PLAN_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/simd/elementwise.h"
#include "kernels/work_ranges.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

// How an op's operands lie over a result that they broadcast to. Neighboring
// axes that every operand treats alike are merged, so most plans have only the
// two innermost axes: rows and columns.
class BroadcastPlan {
 public:
  static constexpr int kMaxOperands = 64;

  // Consecutive results: whole rows, or a part of one.
  struct Patch {
    int64_t start = 0;
    int32_t rows = 0;
    int32_t columns = 0;
    int64_t index[kMaxRank] = {};  // Of the first result, innermost axis first.
  };

  // `result` must have elements. It covers the operands whose bit is set in
  // `operands`, and the plan takes the others for scalars.
  BroadcastPlan(const RuleContext& context, const Shape& result,
                double nanos_per_element, uint64_t operands = ~uint64_t{0});

  bool is_one_patch() const { return rank_ <= 2 && !ranges_.is_split(); }
  Patch FirstPatch() const { return PatchAt(0, dims_[0] * dims_[1]); }
  // Covers the result with patches, maybe on several threads.
  absl::Status ForEachPatch(KernelHost& host,
                            absl::FunctionRef<void(const Patch&)> visit,
                            int64_t largest_patch = kLargestPatch) const;

  // The operands that differ from row to row, and from column to column.
  uint64_t varying_by_row() const { return varying_[1]; }
  uint64_t varying_by_column() const { return varying_[0]; }

  // The element of `operand` that lies over the first result of `patch`.
  int64_t Offset(const Patch& patch, int operand) const;
  simd::Grid::Steps StepsOf(const Patch& patch, int operand) const {
    const int32_t column = Varies(operand, 0);
    if (!Varies(operand, 1)) return {.row = 0, .column = column};
    return {.row = column != 0 ? patch.columns : 1, .column = column};
  }
  simd::Grid GridOf(const Patch& patch) const {
    return {patch.rows,
            patch.columns,
            {StepsOf(patch, 0), StepsOf(patch, 1), StepsOf(patch, 2)}};
  }

 private:
  // Keeps a patch's size within 32 bits.
  static constexpr int64_t kLargestPatch = int64_t{1} << 30;

  bool Varies(int operand, int axis) const {
    return (varying_[axis] >> operand & 1) != 0;
  }
  // The largest patch within results [begin, end) that starts at `begin`.
  Patch PatchAt(int64_t begin, int64_t end) const;

  WorkRanges ranges_;
  int rank_ = 0;
  int64_t dims_[kMaxRank] = {1, 1};  // Innermost first.
  uint64_t varying_[kMaxRank] = {};  // The operands that have each axis.
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_BROADCAST_PLAN_H_
