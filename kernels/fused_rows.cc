// Elementwise ops, reductions and changes of layout on small tensors, or on the
// small rows of large ones, as one op with a flat plan.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/flat_plan.h"
#include "kernels/row_formula.h"
#include "kernels/work_ranges.h"
#include "runtime/base/status.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

[[gnu::always_inline]] inline void FindBases(const KernelCall& call,
                                             int num_operands, int num_results,
                                             std::byte** __restrict bases) {
  for (int i = 0; i < num_operands; ++i) {
    bases[i] = const_cast<std::byte*>(call.in<std::byte>(i));
  }
  for (int i = 0; i < num_results; ++i) {
    bases[num_operands + i] = call.out<std::byte>(i);
  }
}

// Computes the results that have `rows` rows, a strip of rows at a time.
class Strips {
 public:
  Strips(const RowFormula& formula, uint64_t results, int64_t rows)
      : num_operands_(formula.num_operands),
        num_results_(formula.num_results),
        strip_rows_(std::min(rows, FlatPlan::MostRows(formula))),
        num_whole_(rows / strip_rows_),
        ranges_(CeilDiv(rows, strip_rows_), strip_rows_ * formula.row_nanos),
        whole_(formula, results, strip_rows_),
        strip_bytes_(num_operands_ + num_results_) {
    if (rows % strip_rows_ != 0) {
      rest_.emplace(formula, results, rows % strip_rows_);
    }
    for (int i = 0; i < num_operands_ + num_results_; ++i) {
      const int value =
          i < num_operands_ ? i : formula.outputs[i - num_operands_];
      if (formula.rows[value] != rows) continue;
      strip_bytes_[i] = strip_rows_ * formula.element_size *
                        formula.shapes[value].num_elements();
    }
  }

  absl::Status Run(KernelCall& call) const {
    return ranges_.ForEach(call.host(), [&](int64_t begin, int64_t end) {
      FlatPlan::Bases first;
      FindBases(call, num_operands_, num_results_, first);
      for (int64_t strip = begin; strip < end; ++strip) {
        FlatPlan::Bases bases;
        for (size_t i = 0; i < strip_bytes_.size(); ++i) {
          bases[i] = first[i] + strip * strip_bytes_[i];
        }
        (strip < num_whole_ ? whole_ : *rest_).Run(bases);
      }
    });
  }

 private:
  int num_operands_;
  int num_results_;
  int64_t strip_rows_;
  int64_t num_whole_;
  WorkRanges ranges_;
  FlatPlan whole_;
  std::optional<FlatPlan> rest_;
  std::vector<int64_t> strip_bytes_;  // Of the operands, and then the results.
};

absl::Status FusedRowsShapes(RuleContext& context) {
  RowFormula formula;
  MLRT_RETURN_IF_ERROR(formula.Infer(context));
  for (int i = 0; formula.is_known && i < context.num_results(); ++i) {
    const int value = formula.outputs[i];
    context.result(i).shape =
        formula.rows[value] == RowFormula::kNoRows
            ? formula.shapes[value]
            : formula.shapes[value].WithAxis(0, formula.rows[value]);
  }
  return absl::OkStatus();
}

absl::Status PrepareFusedRows(PrepareContext& context) {
  RowFormula formula;
  MLRT_RETURN_IF_ERROR(formula.Infer(context));
  const auto rows_of = [&](int i) {
    return formula.RowsOrOne(formula.outputs[i]);
  };
  std::vector<Strips> groups;
  uint64_t covered = 0;
  for (int first = 0; first < formula.num_results; ++first) {
    const int64_t rows = rows_of(first);
    if ((covered >> first & 1) != 0 || rows == 0) continue;
    uint64_t results = 0;
    for (int i = first; i < formula.num_results; ++i) {
      if (rows_of(i) == rows) results |= uint64_t{1} << i;
    }
    covered |= results;
    if (std::popcount(results) == formula.num_results &&
        rows <= FlatPlan::MostRows(formula)) {
      return context.Bind(
          [plan = FlatPlan(formula, results, rows),
           num_operands = formula.num_operands,
           num_results = formula.num_results](KernelCall& call) {
            FlatPlan::Bases bases;
            FindBases(call, num_operands, num_results, bases);
            plan.Run(bases);
          });
    }
    groups.emplace_back(formula, results, rows);
  }
  return context.Bind([groups = std::move(groups)](KernelCall& call) {
    for (const Strips& group : groups) MLRT_RETURN_IF_ERROR(group.Run(call));
    return absl::OkStatus();
  });
}

double FusedRowsCost(const RuleContext& context) {
  constexpr double kStepNanos = 2;
  RowFormula formula;
  if (!formula.Infer(context).ok() || !formula.is_known) return 0;
  int64_t rows = 0;
  for (int i = 0; i < formula.num_results; ++i) {
    rows = std::max(rows, formula.RowsOrOne(formula.outputs[i]));
  }
  return rows * formula.row_nanos +
         kStepNanos * (formula.num_values - formula.num_operands);
}

}  // namespace

void AddFusedRowsOps(OpRegistry& registry) {
  registry.Add({
      .name = "fused_rows",
      .summary =
          "As `fused`, with three more kinds of step: \"reshape 2 [4,1]\"; "
          "\"slice 2 [4,8]\", a range of the last axis; and \"reduce_sum 2 "
          "[4,1]\", which reduces neighboring axes to that shape, as do "
          "reduce_min and reduce_max. The steps apply to each row of the first "
          "`by_row` operands, with the whole of the others. Each of those, and "
          "all that the steps compute from them, must hold from 1 to 32,768 "
          "bytes.",
      .operands = {"x"},
      .repeats_last_operand = true,
      .num_results = kVariadic,
      .attributes = {AttributeSpec::Required("steps", AttributeKind::kString),
                     AttributeSpec::Required("outputs", AttributeKind::kInts),
                     AttributeSpec::Default("by_row", int64_t{0})},
      .types = FormulaTypes,
      .shapes = FusedRowsShapes,
      .prepare = PrepareFusedRows,
      .cost = FusedRowsCost,
  });
}

}  // namespace mlrt::internal
