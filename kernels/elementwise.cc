#include "kernels/elementwise.h"

#include <cstddef>
#include <cstdint>

#include "kernels/work_ranges.h"
#include "runtime/base/status.h"

namespace mlrt::internal {

absl::Status ExpectDomain(const RuleContext& context, int i, Domain domain) {
  const bool is_tensor = context.type(i).is_tensor();
  const DType dtype = context.dtype(i);
  switch (domain) {
    case Domain::kFloats:
      return context.ExpectFloat(i);
    case Domain::kIntegers:
      return context.ExpectInteger(i);
    case Domain::kNumbers:
      return context.ExpectNumber(i);
    case Domain::kIntegersOrBool:
      return context.Expect(
          is_tensor && (IsInteger(dtype) || dtype == DType::kBool), i,
          "a tensor of integers or bool");
    default:
      return context.Expect(is_tensor && !IsHalf(dtype), i,
                            "a tensor of integers, f32, f64 or bool");
  }
}

absl::Status ElementwiseTypes(RuleContext& context, Domain domain,
                              bool gives_bool) {
  MLRT_RETURN_IF_ERROR(ExpectDomain(context, 0, domain));
  for (int i = 1; i < context.num_operands(); ++i) {
    MLRT_RETURN_IF_ERROR(context.ExpectTensor(i, context.dtype(0)));
  }
  context.result() =
      Type::TensorOf(gives_bool ? DType::kBool : context.dtype(0));
  return absl::OkStatus();
}

absl::Status BroadcastShapes(RuleContext& context) {
  Shape& shape = context.result().shape;
  shape = context.shape(0);
  for (int i = 1; i < context.num_operands(); ++i) {
    if (context.shape(i) == shape) continue;
    MLRT_ASSIGN_OR_RETURN(shape, Broadcast(shape, context.shape(i)));
  }
  return absl::OkStatus();
}

absl::Status BindUnaryLoop(PrepareContext& context, simd::UnaryLoop loop,
                           double nanos_per_element) {
  const int64_t count = context.shape(0).num_elements();
  const WorkRanges ranges(count, nanos_per_element);
  if (!ranges.is_split()) {
    return context.Bind([loop, count](KernelCall& call) {
      loop(call.in(0), call.out(), count);
    });
  }
  return context.Bind([loop, ranges](KernelCall& call) {
    const size_t in_size = SizeOf(call.operand(0).dtype());
    const size_t out_size = SizeOf(call.result().dtype());
    return ranges.ForEach(call.host(), [&](int64_t begin, int64_t end) {
      loop(call.in<std::byte>(0) + begin * in_size,
           call.out<std::byte>() + begin * out_size, end - begin);
    });
  });
}

}  // namespace mlrt::internal
