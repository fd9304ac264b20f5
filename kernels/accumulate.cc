// Ops that keep the shape, and make each element from its line along an axis.

#include <cstdint>
#include <string_view>

#include "kernels/elementwise.h"
#include "kernels/lines.h"
#include "kernels/move_rules.h"
#include "kernels/scalar_math.h"
#include "runtime/base/status.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

constexpr double kSoftmaxNanos = 0.75;

absl::Status BindAlongAxis(PrepareContext& context, simd::LineLoop loop,
                           const simd::Lines& lines, double nanos_per_element) {
  if (context.shape(0).num_elements() == 0) return BindNothing(context);
  return BindLinePass(context, {.loop = loop,
                                .lines = lines,
                                .nanos_per_element = nanos_per_element,
                                .in_dtype = context.dtype(0),
                                .out_dtype = context.dtype(0),
                                .keeps_length = true});
}

absl::Status SoftmaxShapes(RuleContext& context) {
  const Shape& x = context.result().shape = context.shape(0);
  return x.has_rank() ? AxisAttribute(context, x.rank()).status()
                      : absl::OkStatus();
}

template <simd::LineOp kOp>
absl::Status PrepareSoftmax(PrepareContext& context) {
  const Shape& x = context.shape(0);
  MLRT_ASSIGN_OR_RETURN(const int axis, AxisAttribute(context, x.rank()));
  const simd::Lines lines = LinesAlong(x, axis);
  const bool is_f64 = context.dtype(0) == DType::kF64;
  return BindAlongAxis(context, simd::FindLineLoop(kOp, is_f64, lines.inner),
                       lines, kSoftmaxNanos);
}

OpDef SoftmaxOp(std::string_view name, std::string_view summary,
                absl::Status (*prepare)(PrepareContext&)) {
  return {
      .name = name,
      .summary = summary,
      .operands = {"x"},
      .attributes = {AttributeSpec::Default("axis", int64_t{-1})},
      .types =
          [](RuleContext& context) {
            return ElementwiseTypes(context, Domain::kFloats, false);
          },
      .shapes = SoftmaxShapes,
      .prepare = prepare,
      .cost =
          [](const RuleContext& context) {
            return context.shape(0).num_elements() * kSoftmaxNanos;
          },
      .batching = Batching::kFirstOperand,
  };
}

template <typename T, bool kExclusive, bool kReverse>
void CumSum(const void* x, void* out, const simd::Lines& lines) {
  const int64_t step = kReverse ? -lines.inner : lines.inner;
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    const int64_t start =
        (outer * lines.length + (kReverse ? lines.length - 1 : 0)) *
        lines.inner;
    const T* terms = static_cast<const T*>(x) + start;
    T* sums = static_cast<T*>(out) + start;
    for (int64_t i = 0; i < lines.width; ++i) {
      sums[i] = kExclusive ? 0 : terms[i];
    }
    for (int64_t row = 1; row < lines.length; ++row) {
      const T* term = terms + (kExclusive ? row - 1 : row) * step;
      for (int64_t i = 0; i < lines.width; ++i) {
        sums[step + i] = scalar::Add(sums[i], term[i]);
      }
      sums += step;
    }
  }
}

absl::Status CumSumShapes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(ExpectOneElement(context, 1));
  const Shape& x = context.result().shape = context.shape(0);
  const Value* axis = context.value(1);
  if (axis == nullptr || !x.has_rank()) return absl::OkStatus();
  return NormalizeAxis(IndexAt(*axis), x.rank()).status();
}

absl::Status PrepareCumSum(PrepareContext& context) {
  const Shape& x = context.shape(0);
  MLRT_ASSIGN_OR_RETURN(const int axis,
                        NormalizeAxis(IndexAt(*context.value(1)), x.rank()));
  const auto loop = [&]<typename T>(T) {
    constexpr simd::LineLoop kLoops[2][2] = {
        {CumSum<T, false, false>, CumSum<T, false, true>},
        {CumSum<T, true, false>, CumSum<T, true, true>}};
    return kLoops[context.Int("exclusive") != 0][context.Int("reverse") != 0];
  };
  const DType dtype = context.dtype(0);
  return BindAlongAxis(
      context,
      IsFloat(dtype) ? VisitFloat(dtype, loop) : VisitBySize(dtype, loop),
      LinesAlong(x, axis), kPlainLoopNanos);
}

}  // namespace

void AddAccumulateOps(OpRegistry& registry) {
  registry.Add(SoftmaxOp("softmax", "exp(x) over its sum along `axis`.",
                         PrepareSoftmax<simd::LineOp::kSoftmax>));
  registry.Add(SoftmaxOp("log_softmax", "The logarithm of softmax.",
                         PrepareSoftmax<simd::LineOp::kLogSoftmax>));
  registry.Add({
      .name = "cum_sum",
      .summary = "Running sums along the one axis in `axes`. `exclusive` "
                 "leaves each element out of its own sum, and `reverse` starts "
                 "from the end.",
      .operands = {"x", "axes"},
      .attributes = {AttributeSpec::Default("exclusive", int64_t{0}),
                     AttributeSpec::Default("reverse", int64_t{0})},
      .types =
          [](RuleContext& context) {
            MLRT_RETURN_IF_ERROR(context.ExpectNumber(0));
            return TensorThenIntegers(context);
          },
      .shapes = CumSumShapes,
      .prepare = PrepareCumSum,
      .batching = Batching::kFirstOperand,
  });
}

}  // namespace mlrt::internal
