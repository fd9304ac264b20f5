// Linear quantization to an integer type.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/copy.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

// A number of elements for each of x, scale and zero_point.
using Offsets = std::array<int64_t, 3>;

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
void QuantizeRun(const KernelCall& call, Offsets start, Offsets step,
                 int64_t first, int64_t count) {
  const float* const x = call.in<float>(0) + start[0];
  const float* const scale = call.in<float>(1) + start[1];
  const T* const zero_point = call.in<T>(2) + start[2];
  T* const result = call.out<T>() + first;
  for (int64_t i = 0; i < count; ++i) {
    result[i] =
        Quantize(x[i * step[0]], scale[i * step[1]], zero_point[i * step[2]]);
  }
}

// The axes of the result, innermost first, merged where every operand allows.
struct BroadcastAxes {
  explicit BroadcastAxes(const RuleContext& context) {
    const Shape& result = context.result().shape;
    Offsets dense = {1, 1, 1};
    for (int from_end = 1; from_end <= result.rank(); ++from_end) {
      const int64_t size = result[result.rank() - from_end];
      Offsets stride = {};
      bool continues = true;
      for (int i = 0; i < 3; ++i) {
        const Shape& shape = context.shape(i);
        if (from_end <= shape.rank() && shape[shape.rank() - from_end] != 1) {
          stride[i] = dense[i];
          dense[i] *= size;
        }
        continues &= stride[i] == strides[last][i] * sizes[last];
      }
      if (size == 1) continue;
      if (continues) {
        sizes[last] *= size;
        continue;
      }
      if (sizes[last] != 1) ++last;
      sizes[last] = size;
      strides[last] = stride;
    }
  }

  Offsets OffsetsOf(int64_t index) const {
    Offsets offsets = {};
    for (int axis = 0; axis <= last; index /= sizes[axis++]) {
      for (int i = 0; i < 3; ++i)
        offsets[i] += index % sizes[axis] * strides[axis][i];
    }
    return offsets;
  }

  int last = 0;
  int64_t sizes[kMaxRank] = {1};
  Offsets strides[kMaxRank] = {};
};

absl::Status QuantizeTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(0, DType::kF32));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(1, DType::kF32));
  MLRT_RETURN_IF_ERROR(context.ExpectInteger(2));
  context.result() = Type::TensorOf(context.dtype(2));
  return absl::OkStatus();
}

absl::Status QuantizeShapes(RuleContext& context) {
  Shape& result = context.result().shape;
  MLRT_ASSIGN_OR_RETURN(result, Broadcast(context.shape(0), context.shape(1)));
  MLRT_ASSIGN_OR_RETURN(result, Broadcast(result, context.shape(2)));
  return absl::OkStatus();
}

absl::Status PrepareQuantize(PrepareContext& context) {
  const auto quantize_run = VisitInteger(
      context.dtype(2), []<typename T>(T) { return &QuantizeRun<T>; });
  const int64_t size = context.result().shape.num_elements();
  const BroadcastAxes axes(context);
  return context.Bind([=](KernelCall& call) {
    return ForEachRange(
        call.host(), size, sizeof(float), [&](int64_t begin, int64_t end) {
          while (begin < end) {
            const int64_t count =
                std::min(axes.sizes[0] - begin % axes.sizes[0], end - begin);
            quantize_run(call, axes.OffsetsOf(begin), axes.strides[0], begin,
                         count);
            begin += count;
          }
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
      .shapes = QuantizeShapes,
      .prepare = PrepareQuantize,
      .cost =
          [](const RuleContext& context) {
            constexpr double kNanosPerElement = 1.5;
            return kNanosPerElement *
                   static_cast<double>(context.result().shape.num_elements());
          },
      .batching = Batching::kElementwise,
  });
}

}  // namespace mlrt::internal
