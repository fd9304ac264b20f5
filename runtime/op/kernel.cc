#include "runtime/op/kernel.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "runtime/base/status.h"

namespace mlrt::internal {

absl::Status PrepareContext::BindNothing() {
  return Bind([](KernelCall&) {});
}

absl::Status PrepareContext::BindBytesOfOperand(size_t byte_offset) {
  const Shape& shape = result().shape;
  const size_t bytes = shape.num_elements() * SizeOf(result().dtype);
  if (bytes <= kLargestCopiedView) {
    return Bind([byte_offset, bytes](KernelCall& call) {
      std::copy_n(call.in<std::byte>(0) + byte_offset, bytes,
                  call.out<std::byte>());
    });
  }
  return BindValues([shape, byte_offset](KernelCall& call) {
    return SetResultToBytesOfOperand(call, shape, byte_offset);
  });
}

absl::Status SetResultToBytesOfOperand(KernelCall& call, const Shape& shape,
                                       size_t byte_offset) {
  const Value& source = call.operand(0);
  Value& result = call.result();
  const size_t bytes = shape.num_elements() * SizeOf(source.dtype());
  // A view of part of a tensor would pin all of it, and keep its owner from
  // updating it in place. Neither matters for a constant or an input.
  if (bytes <= kLargestCopiedView ||
      (bytes < source.num_bytes() && !source.is_external())) {
    MLRT_RETURN_IF_ERROR(result.Reset(source.dtype(), shape, call.budget()));
    std::copy_n(source.data<std::byte>() + byte_offset, bytes,
                result.mutable_data<std::byte>());
    return absl::OkStatus();
  }
  result = call.Take(0);
  if (result.shape() == shape || result.TryResize(shape))
    return absl::OkStatus();
  MLRT_ASSIGN_OR_RETURN(result, Value::View(std::move(result), shape,
                                            byte_offset, call.budget()));
  return absl::OkStatus();
}

}  // namespace mlrt::internal
