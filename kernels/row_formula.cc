#include "kernels/row_formula.h"

#include <cstdint>

#include "kernels/lines.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

using Kind = Formula::Step::Kind;

// Whether `to` is `from` with 1 in place of one run of neighboring axes.
bool IsReductionOf(const Shape& from, const Shape& to) {
  if (from.rank() != to.rank()) return false;
  int runs = 0;
  bool is_in_run = false;
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (to[axis] != 1 && to[axis] != from[axis]) return false;
    if (from[axis] == 1) continue;
    runs += to[axis] == 1 && !is_in_run;
    is_in_run = to[axis] == 1;
  }
  return runs == 1;
}

absl::StatusOr<Shape> ShapeAfter(const Formula::Step& step, const Shape& a,
                                 const Shape& b) {
  if (step.is_elementwise()) return a == b ? a : Broadcast(a, b);
  Shape settings;
  for (int i = 0; i < step.num_settings; ++i) {
    settings.push_back(step.settings[i]);
  }
  if (step.kind == Kind::kSlice) {
    if (a.rank() > 0 && settings.rank() == 2 && settings[0] < settings[1] &&
        settings[1] <= a.back()) {
      Shape part = a;
      part[a.rank() - 1] = settings[1] - settings[0];
      return part;
    }
  } else if (step.kind == Kind::kReduce
                 ? IsReductionOf(a, settings)
                 : settings.is_within_limit() &&
                       settings.num_elements() == a.num_elements()) {
    return settings;
  }
  return Invalid("a step cannot apply ", settings, " to shape ", a);
}

absl::StatusOr<int64_t> RowsAfter(int64_t a, int64_t b) {
  if (a == b || b == RowFormula::kNoRows) return a;
  if (a == RowFormula::kNoRows) return b;
  const absl::StatusOr<Shape> both = Broadcast({a}, {b});
  if (both.ok()) return both->back();
  return Invalid("shapes with ", a, " and ", b, " rows do not broadcast");
}

absl::Status TooLarge() {
  return Invalid("one row takes more than ", RowFormula::kMostRowBytes,
                 " bytes");
}

}  // namespace

absl::Status RowFormula::Infer(const RuleContext& context) {
  MLRT_RETURN_IF_ERROR(Parse(context));
  num_operands = context.num_operands();
  num_results = context.num_results();
  element_size = static_cast<int64_t>(SizeOf(context.dtype(0)));
  const int64_t by_row = context.Int("by_row");
  for (int v = 0; v < num_operands; ++v) {
    const Shape& shape = context.shape(v);
    if (!shape.has_rank()) return absl::OkStatus();
    if (v < by_row && shape.is_scalar()) return Invalid("a scalar has no rows");
    rows[v] = v < by_row ? shape[0] : kNoRows;
    shapes[v] = v < by_row ? shape.WithoutAxis(0) : shape;
    if (!shapes[v].is_static()) return absl::OkStatus();
    const int64_t bytes = shapes[v].num_elements() * element_size;
    if (bytes == 0) return Invalid("a row of shape ", shapes[v], " is empty");
    if (bytes > kMostRowBytes) return TooLarge();
  }
  for (int v = num_operands; v < num_values; ++v) {
    const Step& step = steps[v];
    MLRT_ASSIGN_OR_RETURN(shapes[v],
                          ShapeAfter(step, shapes[step.a], shapes[step.b]));
    MLRT_ASSIGN_OR_RETURN(rows[v], RowsAfter(rows[step.a], rows[step.b]));
    if (rows[v] != kNoRows) {
      MLRT_RETURN_IF_ERROR(CheckRank(shapes[v].rank() + 1));
    }
    if (step.kind == Kind::kReshape) continue;
    const int64_t elements = shapes[v].num_elements();
    row_bytes += elements * element_size;
    if (row_bytes > kMostRowBytes) return TooLarge();
    if (step.is_elementwise()) {
      row_nanos += elements * step.nanos_per_element();
    } else if (step.kind == Kind::kReduce) {
      row_nanos += shapes[step.a].num_elements() * kFoldNanos;
    }
  }
  // Results that only move data are copied out, and must count toward a poll.
  constexpr double kCopyNanosPerByte = 1.0 / 48;
  for (int i = 0; i < num_results; ++i) {
    if (outputs[i] < num_operands) continue;
    const Kind kind = steps[outputs[i]].kind;
    if (kind == Kind::kSlice || kind == Kind::kReshape)
      row_nanos +=
          shapes[outputs[i]].num_elements() * element_size * kCopyNanosPerByte;
  }
  is_known = true;
  return absl::OkStatus();
}

}  // namespace mlrt::internal
