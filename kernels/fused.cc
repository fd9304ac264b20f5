// Several elementwise ops in one pass over memory. The steps call the very
// loops that the separate ops do, and so give their bits.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/broadcast_plan.h"
#include "kernels/formula.h"
#include "runtime/base/status.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

static_assert(Formula::kMaxValues <= BroadcastPlan::kMaxOperands);

// Holds one strip of each step, and stays in the first-level cache.
constexpr size_t kScratchBytes = 16384;
constexpr size_t kCacheLine = 64;

double NanosPerElement(const RuleContext& context, const Formula& formula,
                       uint64_t values) {
  double nanos = 0;
  for (int v = context.num_operands(); v < formula.num_values; ++v) {
    if (values >> v & 1) nanos += formula.steps[v].nanos_per_element();
  }
  return nanos;
}

// Results that have one shape, and the values that they need.
struct Group {
  uint64_t results = 0;
  uint64_t values = 0;
};

Group GroupLike(const RuleContext& context, const Formula& formula, int first) {
  Group group;
  for (int i = first; i < context.num_results(); ++i) {
    if (context.result(i).shape != context.result(first).shape) continue;
    group.results |= uint64_t{1} << i;
    group.values |= formula.sources[formula.outputs[i]];
  }
  return group;
}

// Computes one group, strip by strip.
class Pass {
 public:
  Pass(const RuleContext& context, const Formula& formula, const Group& group);

  bool is_one_strip() const { return is_one_strip_; }
  void RunOneStrip(KernelCall& call) const {
    RunStrip(
        call, 0, [](int) { return 0; },
        [](const Step& step) -> const simd::Grid& { return step.first_grid; });
  }
  absl::Status Run(KernelCall& call) const;

 private:
  // Whether a value differs between the rows and the columns of a strip. It is
  // computed only as often as it differs.
  struct Extent {
    bool by_row;
    bool by_column;
    friend bool operator==(Extent, Extent) = default;
  };

  struct Step {
    simd::UnaryLoop unary;  // One of the two is null.
    simd::BinaryLoop binary;
    simd::Grid first_grid;
    Extent extents[3];  // Of `a`, `b` and `value`.
    uint8_t a;
    uint8_t b;
    uint8_t value;
    int8_t result;  // Or -1, for a value that goes to the scratch.
  };

  static simd::Grid GridOf(const Step& step, const BroadcastPlan::Patch& strip);

  template <typename OffsetOf, typename FindGrid>
  void RunStrip(KernelCall& call, int64_t start, OffsetOf offset_of,
                FindGrid find_grid) const {
    alignas(kCacheLine) std::byte scratch[kScratchBytes];
    const void* values[Formula::kMaxValues];
    for (int i = 0; i < num_operands_; ++i) {
      values[i] = call.in<std::byte>(i) + offset_of(i) * element_size_;
    }
    std::byte* slot = scratch;
    for (const Step& step : steps_) {
      std::byte* out = step.result < 0 ? slot
                                       : call.out<std::byte>(step.result) +
                                             start * element_size_;
      slot += slot_bytes_;
      values[step.value] = out;
      const simd::Grid& grid = find_grid(step);
      if (step.binary != nullptr) {
        step.binary(values[step.a], values[step.b], out, grid);
      } else {
        step.unary(values[step.a], out, grid.columns);
      }
    }
  }

  BroadcastPlan plan_;
  int num_operands_;
  size_t element_size_;
  size_t slot_bytes_;
  bool is_one_strip_;
  absl::InlinedVector<Step, 8> steps_;
};

Pass::Pass(const RuleContext& context, const Formula& formula,
           const Group& group)
    : plan_(context, context.result(std::countr_zero(group.results)).shape,
            NanosPerElement(context, formula, group.values), group.values),
      num_operands_(context.num_operands()),
      element_size_(SizeOf(context.dtype(0))) {
  const bool is_f64 = context.dtype(0) == DType::kF64;
  const BroadcastPlan::Patch first = plan_.FirstPatch();
  const auto extent_of = [&](int value) {
    return Extent{(formula.sources[value] & plan_.varying_by_row()) != 0,
                  (formula.sources[value] & plan_.varying_by_column()) != 0};
  };
  for (int v = num_operands_; v < formula.num_values; ++v) {
    if ((group.values >> v & 1) == 0) continue;
    const Formula::Step& source = formula.steps[v];
    Step step = {
        .extents = {extent_of(source.a), extent_of(source.b), extent_of(v)},
        .a = source.a,
        .b = source.b,
        .value = static_cast<uint8_t>(v),
        .result = -1};
    for (int i = 0; i < context.num_results(); ++i) {
      if (formula.outputs[i] == v && (group.results >> i & 1)) step.result = i;
    }
    step.first_grid = GridOf(step, first);
    if (source.is_binary()) {
      step.binary = FindBinaryLoop(source.binary, is_f64, step.first_grid);
    } else {
      step.unary = FindUnaryLoop(source.unary, is_f64);
    }
    steps_.push_back(step);
  }
  const size_t first_bytes = element_size_ * first.rows * first.columns;
  slot_bytes_ = std::min(kScratchBytes / kCacheLine / steps_.size(),
                         (first_bytes + kCacheLine - 1) / kCacheLine) *
                kCacheLine;
  is_one_strip_ = plan_.is_one_patch() && first_bytes <= slot_bytes_;
}

simd::Grid Pass::GridOf(const Step& step, const BroadcastPlan::Patch& strip) {
  const auto [a, b, value] = step.extents;
  if ((a == value || a == Extent{}) && (b == value || b == Extent{})) {
    const int32_t count =
        (value.by_row ? strip.rows : 1) * (value.by_column ? strip.columns : 1);
    return {1, count, {{0, a == value}, {0, b == value}}};
  }
  const auto steps_of = [&](Extent extent) {
    const int32_t row_size = extent.by_column ? strip.columns : 1;
    return simd::Grid::Steps{extent.by_row ? row_size : 0, extent.by_column};
  };
  return {strip.rows, strip.columns, {steps_of(a), steps_of(b)}};
}

absl::Status Pass::Run(KernelCall& call) const {
  const auto run_strip = [&](const BroadcastPlan::Patch& strip) {
    RunStrip(
        call, strip.start, [&](int i) { return plan_.Offset(strip, i); },
        [&](const Step& step) { return GridOf(step, strip); });
  };
  return plan_.ForEachPatch(call.host(), run_strip,
                            slot_bytes_ / element_size_);
}

absl::Status FusedShapes(RuleContext& context) {
  Formula formula;
  MLRT_RETURN_IF_ERROR(formula.Parse(context));
  for (int result = 0; result < context.num_results(); ++result) {
    const uint64_t sources = formula.sources[formula.outputs[result]];
    const int first = std::countr_zero(sources);
    Shape& shape = context.result(result).shape = context.shape(first);
    for (int i = first + 1; i < context.num_operands(); ++i) {
      if ((sources >> i & 1) == 0 || context.shape(i) == shape) continue;
      MLRT_ASSIGN_OR_RETURN(shape, Broadcast(shape, context.shape(i)));
    }
  }
  return absl::OkStatus();
}

absl::Status PrepareFused(PrepareContext& context) {
  Formula formula;
  MLRT_RETURN_IF_ERROR(formula.Parse(context));
  std::vector<Pass> passes;
  uint64_t covered = 0;
  for (int i = 0; i < context.num_results(); ++i) {
    if ((covered >> i & 1) || context.result(i).shape.num_elements() == 0) {
      continue;
    }
    const Group group = GroupLike(context, formula, i);
    covered |= group.results;
    Pass pass(context, formula, group);
    if (std::popcount(group.results) == context.num_results() &&
        pass.is_one_strip()) {
      return context.Bind([pass = std::move(pass)](KernelCall& call) {
        pass.RunOneStrip(call);
      });
    }
    passes.push_back(std::move(pass));
  }
  return context.Bind([passes = std::move(passes)](KernelCall& call) {
    for (const Pass& pass : passes) {
      if (pass.is_one_strip()) {
        pass.RunOneStrip(call);
      } else {
        MLRT_RETURN_IF_ERROR(pass.Run(call));
      }
    }
    return absl::OkStatus();
  });
}

double FusedCost(const RuleContext& context) {
  Formula formula;
  if (!formula.Parse(context).ok()) return 0;
  int64_t elements = 0;
  for (int i = 0; i < context.num_results(); ++i) {
    elements = std::max(elements, context.result(i).shape.num_elements());
  }
  return elements * NanosPerElement(context, formula, ~uint64_t{0});
}

}  // namespace

void AddFusedOps(OpRegistry& registry) {
  registry.Add({
      .name = "fused",
      .summary = "Several elementwise ops on floats in one pass, with the bits "
                 "that they give apart. Values are numbered, 64 at most: the "
                 "operands, then one for each of `steps`, as in \"mul 0 1; "
                 "sigmoid 3; add 4 2\". `outputs` lists the steps to return.",
      .operands = {"x"},
      .repeats_last_operand = true,
      .num_results = kVariadic,
      .attributes = {AttributeSpec::Required("steps", AttributeKind::kString),
                     AttributeSpec::Required("outputs", AttributeKind::kInts)},
      .types = FormulaTypes,
      .shapes = FusedShapes,
      .prepare = PrepareFused,
      .cost = FusedCost,
      .batching = Batching::kElementwise,
  });
}

}  // namespace mlrt::internal
