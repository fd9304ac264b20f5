// What the elementwise ops share. Only the innermost loop of an op depends on
// its element type, so everything here is compiled once.

#ifndef MLRT_KERNELS_ELEMENTWISE_H_
#define MLRT_KERNELS_ELEMENTWISE_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/simd/elementwise.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

// Rough nanoseconds for one element, in a loop without vector code.
inline constexpr double kPlainLoopNanos = 0.5;
inline constexpr double kDivisionNanos = 3;
inline constexpr double kMathLibraryNanos = 8;

// The element types that an op takes.
enum class Domain : uint8_t {
  kFloats,
  kIntegers,
  kNumbers,
  kIntegersOrBool,
  kNumbersOrBool,
};

// Refuses operand `i` unless it is a tensor of that domain.
absl::Status ExpectDomain(const RuleContext& context, int i, Domain domain);

// For `types`: the operands have one element type, and so has the result,
// unless it is bool.
absl::Status ElementwiseTypes(RuleContext& context, Domain domain,
                              bool gives_bool);

// For `shapes`: the result is the broadcast of all operands.
absl::Status BroadcastShapes(RuleContext& context);

absl::Status BindUnaryLoop(PrepareContext& context, simd::UnaryLoop loop,
                           double nanos_per_element);

template <typename In, typename Out, Out (*kFunction)(In)>
void PlainUnaryLoop(const void* x, void* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<Out*>(out)[i] = kFunction(static_cast<const In*>(x)[i]);
  }
}

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_ELEMENTWISE_H_
