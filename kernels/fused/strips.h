#ifndef MLRT_KERNELS_FUSED_STRIPS_H_
#define MLRT_KERNELS_FUSED_STRIPS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "kernels/common/broadcast_plan.h"
#include "kernels/common/work_ranges.h"
#include "kernels/fused/dataflow.h"
#include "kernels/fused/flat_plan.h"

namespace mlrt::internal {

// Whether one plan can compute that much at once.
bool FitsOnePlan(const Dataflow::Size& size);

// Computes results that are too large for one plan, in strips of rows that stay
// in the first-level cache. A tensor is computed only as often as it differs.
class Strips {
 public:
  // Covers the results that can be cut as result `first` is, and adds them to
  // `covered`. Nothing if rows depend on each other, or if one is too large.
  static std::optional<Strips> Cut(const Dataflow& graph, int first,
                                   uint64_t& covered);

  absl::Status Run(KernelCall& call) const;

 private:
  // A base that differs from strip to strip.
  struct Moving {
    int base;
    int64_t strides[kMaxRank];  // In bytes, for each of `axes_`.
  };

  // `row` has the shapes for one row. Axis 0 of `axes` counts the rows, which
  // are axis 0 of the tensors that have it. The others count lines of such
  // rows.
  Strips(Dataflow& row, uint64_t results, const MergedAxes& axes,
         int64_t strip_rows, double row_nanos);

  MergedAxes axes_;    // Axis 0 counts strips.
  int64_t num_whole_;  // The strips of a line that have all their rows.
  WorkRanges ranges_;
  FlatPlan whole_;
  std::optional<FlatPlan> rest_;
  std::vector<Moving> moving_;
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_FUSED_STRIPS_H_
