#ifndef MLRT_KERNELS_FORMULA_H_
#define MLRT_KERNELS_FORMULA_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/simd/vector_ops.h"
#include "runtime/op/rule_context.h"

namespace mlrt::internal {

// The attributes of `fused` or `fused_rows`, parsed and checked. Values are
// numbered: the operands first, then one for each step.
struct Formula {
  static constexpr int kMaxValues = 64;  // So that a word holds a set of them.

  struct Step {
    // Only `fused_rows` has the kinds from kReduce on, which take settings.
    enum class Kind : uint8_t { kUnary, kBinary, kReduce, kReshape, kSlice };

    Kind kind;
    simd::UnaryOp unary;
    simd::BinaryOp binary;  // Also what a reduction joins elements with.
    uint8_t a;
    uint8_t b;  // The same as `a`, unless the step is binary.
    uint8_t num_settings;
    uint16_t settings[kMaxRank];

    bool is_binary() const { return kind == Kind::kBinary; }
    bool is_elementwise() const { return kind <= Kind::kBinary; }
    double nanos_per_element() const {
      return is_binary() ? NanosPerElement(binary) : NanosPerElement(unary);
    }
  };

  // The arrays are left unset until this, as ops are prepared often.
  absl::Status Parse(const RuleContext& context);

  int num_values = 0;
  Step steps[kMaxValues];        // By the value that they make.
  uint64_t sources[kMaxValues];  // What each value depends on, itself included.
  uint8_t outputs[kMaxValues];   // The value of each result.
};

// The `types` rule of both ops.
absl::Status FormulaTypes(RuleContext& context);

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_FORMULA_H_
