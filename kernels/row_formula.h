#ifndef MLRT_KERNELS_ROW_FORMULA_H_
#define MLRT_KERNELS_ROW_FORMULA_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/formula.h"
#include "runtime/op/rule_context.h"
#include "runtime/value/shape.h"

namespace mlrt::internal {

// The formula of a `fused_rows` op, with the shape of each value.
struct RowFormula : Formula {
  // What the steps may compute for one row, and the most that one operand's row
  // may hold. The `cluster` pass keeps within it.
  static constexpr int64_t kMostRowBytes = 32 << 10;
  static constexpr int64_t kNoRows = -2;

  // Parses the formula, and works out the shapes. It leaves `is_known` false
  // unless each operand's row has a static shape.
  absl::Status Infer(const RuleContext& context);

  int64_t RowsOrOne(int value) const {
    return rows[value] == kNoRows ? 1 : rows[value];
  }

  bool is_known = false;
  int num_operands = 0;
  int num_results = 0;
  int64_t element_size = 0;
  int64_t row_bytes = 0;  // Of the steps that need room of their own.
  double row_nanos = 0;
  Shape shapes[kMaxValues];  // Of one row.
  int64_t rows[kMaxValues];  // Or kNoRows, or kUnknownDim.
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_ROW_FORMULA_H_
