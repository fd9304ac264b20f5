#include "kernels/conv/conv_operands.h"

#include <algorithm>
#include <cstdint>

#include "kernels/common/copy.h"
#include "kernels/conv/window.h"
#include "runtime/base/status.h"

namespace mlrt::internal {

absl::Status ConvTypes(RuleContext& context) {
  const DType dtype = context.dtype(0);
  MLRT_RETURN_IF_ERROR(context.Expect(
      context.type(0).is_tensor() && (IsFloat(dtype) || dtype == DType::kI32),
      0, "a tensor of f32, f64 or i32"));
  for (int i = 1; i < context.num_operands(); ++i) {
    MLRT_RETURN_IF_ERROR(context.ExpectTensor(i, dtype));
  }
  if (context.Int("groups") < (context.op().name == "conv" ? 0 : 1)) {
    return Invalid("groups must be positive, not ", context.Int("groups"));
  }
  context.result() = Type::TensorOf(dtype);
  return CheckWindowAttributes(context);
}

absl::StatusOr<ConvOperands> ConvOperands::From(const RuleContext& context) {
  ConvOperands operands = {context.shape(0), context.shape(1),
                           context.Int("groups")};
  auto& [x, weights, groups] = operands;
  if (!x.has_rank()) x = Shape::OfRank(weights.rank());
  if (!weights.has_rank()) weights = Shape::OfRank(x.rank());
  if (!x.has_rank()) return operands;
  if (x.rank() != weights.rank() || x.rank() < 3) {
    return Invalid(
        "x and weights must have the same rank of 3 to 5, not shapes ",
        context.shape(0), " and ", context.shape(1));
  }
  if (groups == 0) {
    if (x[1] == kUnknownDim || weights[1] == kUnknownDim) return operands;
    groups = std::max<int64_t>(x[1] / std::max<int64_t>(weights[1], 1), 1);
  }
  if ((weights[0] != kUnknownDim && weights[0] % groups != 0) ||
      weights[1] > kMaxElements / groups) {
    return Invalid("weights of shape ", weights, " do not suit ", groups,
                   " groups");
  }
  return operands;
}

absl::StatusOr<int64_t> MatchChannels(const RuleContext& context,
                                      int64_t inputs, int64_t outputs) {
  const auto differ = [](int64_t a, int64_t b) {
    return a != b && a != kUnknownDim && b != kUnknownDim;
  };
  if (const Shape& x = context.shape(0); x.has_rank() && differ(x[1], inputs)) {
    return Invalid("x has ", x[1], " channels, but the weights are for ",
                   inputs);
  }
  if (context.num_operands() < 3 || !context.shape(2).has_rank())
    return outputs;
  const Shape& bias = context.shape(2);
  if (bias.rank() != 1 || differ(bias[0], outputs)) {
    return Invalid("the bias must have shape ", Shape{outputs}, ", not ", bias);
  }
  return outputs == kUnknownDim ? bias[0] : outputs;
}

double ConvNanos(const RuleContext& context, const Shape& windowed) {
  constexpr double kSetUpNanos = 60;
  constexpr double kNanosPerCopiedElement = 0.3;
  const Shape& weights = context.shape(1);
  const int64_t rows = windowed[0] * windowed.Product(2, windowed.rank());
  const int64_t copied =
      context.shape(0).num_elements() + context.result().shape.num_elements();
  return kSetUpNanos + kNanosPerCopiedElement * static_cast<double>(copied) +
         ProductNanos(rows, weights.Product(1, weights.rank()), weights[0],
                      context.dtype(0));
}

absl::StatusOr<Value> ChannelsLast(const KernelCall& call, int64_t channels,
                                   int64_t elements) {
  const Value& x = call.operand(0);
  if (channels <= 1 || elements <= 1) return x;
  MLRT_ASSIGN_OR_RETURN(Value swapped,
                        Value::Allocate(x.dtype(), x.shape(), call.budget()));
  const auto swap_rows = [&](int64_t begin, int64_t end) {
    VisitConvType(x.dtype(), [&]<typename T>(T) {
      const auto transpose = GemmKernelsFor<T>().transpose;
      for (int64_t row = begin; row < end;) {
        const int64_t element = row % elements;
        const int64_t count = std::min(elements - element, end - row);
        transpose(x.data<T>() + (row - element) * channels + element, elements,
                  channels, count, swapped.mutable_data<T>() + row * channels,
                  channels);
        row += count;
      }
    });
  };
  MLRT_RETURN_IF_ERROR(ForEachRange(call.host(), x.num_elements() / channels,
                                    channels * SizeOf(x.dtype()), swap_rows));
  return swapped;
}

}  // namespace mlrt::internal
