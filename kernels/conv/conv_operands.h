// What `conv` and `conv_transpose` share.

#ifndef MLRT_KERNELS_CONV_CONV_OPERANDS_H_
#define MLRT_KERNELS_CONV_CONV_OPERANDS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/matmul/gemm.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

// As VisitProductType(), for the three types of a convolution.
template <typename Visitor>
decltype(auto) VisitConvType(DType dtype, Visitor&& visit) {
  return IsFloat(dtype) ? VisitFloat(dtype, visit) : visit(uint32_t{});
}

absl::Status ConvTypes(RuleContext& context);

// The shapes of a convolution's operands, with equal ranks if one is known.
struct ConvOperands {
  // Also checks axis 0 of the weights, which is divided among the groups.
  static absl::StatusOr<ConvOperands> From(const RuleContext& context);

  // The channels of all groups, if axis 1 of the weights counts one group's.
  int64_t grouped_channels() const {
    return weights[1] == kUnknownDim ? kUnknownDim : weights[1] * groups;
  }
  absl::Span<const int64_t> window() const { return weights.dims().subspan(2); }

  Shape x;
  Shape weights;
  int64_t groups;
};

// Checks the channels of `x` and of the bias against those that the weights
// have, which may be unknown. Returns the channels of the result.
absl::StatusOr<int64_t> MatchChannels(const RuleContext& context,
                                      int64_t inputs, int64_t outputs);

// For OpDef::cost. `windowed` is the tensor with an element for each window.
double ConvNanos(const RuleContext& context, const Shape& windowed);

// Operand 0, seen as [?, channels, elements], with its last two axes swapped.
absl::StatusOr<Value> ChannelsLast(const KernelCall& call, int64_t channels,
                                   int64_t elements);

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_CONV_CONV_OPERANDS_H_
