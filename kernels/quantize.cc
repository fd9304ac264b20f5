// Linear quantization to an integer type.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/broadcast_plan.h"
#include "kernels/elementwise.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

constexpr double kNanosPerElement = 1.5;

template <typename T>
T Quantize(float x, float scale, T zero_point) {
  using Limits = std::numeric_limits<T>;
  // Past this, the result saturates whatever the zero point is.
  constexpr float kFar = 2 * static_cast<float>(Limits::max()) + 2;
  const float ratio = x / scale;
  const float steps = std::isnan(ratio) ? 0 : std::clamp(ratio, -kFar, kFar);
  if constexpr (sizeof(T) < 8) {
    return std::clamp<int64_t>(std::llrint(steps) + zero_point, Limits::min(),
                               Limits::max());
  } else {
    return std::clamp<__int128>(
        static_cast<__int128>(std::rint(steps)) + zero_point, Limits::min(),
        Limits::max());
  }
}

template <typename T>
void QuantizePatch(const KernelCall& call, const BroadcastPlan& plan,
                   const BroadcastPlan::Patch& patch) {
  const simd::Grid grid = plan.GridOf(patch);
  const auto [x_steps, scale_steps, zero_steps] = grid.operands;
  const float* x = call.in<float>(0) + plan.Offset(patch, 0);
  const float* scale = call.in<float>(1) + plan.Offset(patch, 1);
  const T* zero_point = call.in<T>(2) + plan.Offset(patch, 2);
  T* out = call.out<T>() + patch.start;
  for (int64_t row = 0; row < grid.rows; ++row) {
    for (int64_t i = 0; i < grid.columns; ++i) {
      *out++ = Quantize(x[i * x_steps.column], scale[i * scale_steps.column],
                        zero_point[i * zero_steps.column]);
    }
    x += x_steps.row;
    scale += scale_steps.row;
    zero_point += zero_steps.row;
  }
}

absl::Status QuantizeTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(0, DType::kF32));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(1, DType::kF32));
  MLRT_RETURN_IF_ERROR(context.ExpectInteger(2));
  context.result() = Type::TensorOf(context.dtype(2));
  return absl::OkStatus();
}

absl::Status PrepareQuantize(PrepareContext& context) {
  const Shape& shape = context.result().shape;
  if (shape.num_elements() == 0) return context.BindNothing();
  const auto quantize = VisitInteger(
      context.dtype(2), []<typename T>(T) { return &QuantizePatch<T>; });
  const BroadcastPlan plan(context, shape, kNanosPerElement);
  return context.Bind([quantize, plan](KernelCall& call) {
    return plan.ForEachPatch(call.host(),
                             [&](const BroadcastPlan::Patch& patch) {
                               quantize(call, plan, patch);
                             });
  });
}

}  // namespace

void AddQuantizeOps(OpRegistry& registry) {
  registry.Add({
      .name = "quantize",
      .summary = "Rounds x / scale to the nearest integer, ties to even, adds "
                 "`zero_point` and saturates to its type. NaN counts as 0. The "
                 "operands broadcast.",
      .operands = {"x", "scale", "zero_point"},
      .types = QuantizeTypes,
      .shapes = BroadcastShapes,
      .prepare = PrepareQuantize,
      .cost =
          [](const RuleContext& context) {
            return kNanosPerElement *
                   static_cast<double>(context.result().shape.num_elements());
          },
      .batching = Batching::kElementwise,
  });
}

}  // namespace mlrt::internal
