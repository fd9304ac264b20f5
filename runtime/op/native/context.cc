#include "runtime/op/native/context.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/op/native/kernel_thunk.h"

namespace mlrt::internal {
namespace {

using native::Builder;
using native::Element;
using native::KernelThunk;

// A longer kernel gains nothing from native code around it, and could not share
// its work with other threads there.
constexpr double kLongestCalledKernelNanos = 1500;
constexpr double kThunkNanos = 20;
// Enough for the pads of every axis.
constexpr int64_t kMostKnownIntegers = int64_t{2} * kMaxRank;

// The tensor as a constant, if it is one, or a few integers that are known.
const Value* KnownValue(Builder& builder, const native::Tensor& tensor) {
  if (tensor.constant != nullptr) return tensor.constant;
  const native::Elements& elements = tensor.elements;
  if (!IsInteger(tensor.dtype) || tensor.address.base != native::kNoId ||
      std::ssize(elements) > kMostKnownIntegers ||
      std::ranges::count(elements, Element::Kind::kConstant, &Element::kind) !=
          std::ssize(elements))
    return nullptr;
  absl::StatusOr<Value> value =
      Value::Allocate(tensor.dtype, tensor.shape, nullptr);
  if (!value.ok()) return nullptr;
  VisitBySize(tensor.dtype, [&]<typename T>(T) {
    for (size_t i = 0; i < elements.size(); ++i)
      value->mutable_data<T>()[i] = static_cast<T>(elements[i].value);
  });
  return &builder.Keep(std::make_shared<Value>(*std::move(value)));
}

absl::Status CheckCallable(const NativeContext& context) {
  const OpDef& op = context.op();
  if (op.prepare == nullptr || op.is_random ||
      context.num_operands() + context.num_results() > KernelThunk::kMostPorts)
    return Unsupported("it has no native form");
  for (int i = 0; i < context.num_results(); ++i) {
    const Shape& shape = context.result(i).shape;
    if (!shape.is_static() || context.read_varying_value())
      return absl::FailedPreconditionError("its shape depends on values");
    if (shape.num_elements() == 0) return Unsupported("its result is empty");
    if (shape.num_elements() > native::kMostComputedElements)
      return Unsupported("its result is too large");
  }
  for (int i = 0; i < context.num_operands(); ++i) {
    if (context.constant(i) == nullptr && !context.tensor(i).is_readable())
      return Unsupported("an operand is too large");
  }
  return absl::OkStatus();
}

absl::Status CallKernel(NativeContext& context) {
  MLRT_RETURN_IF_ERROR(CheckCallable(context));
  Builder& builder = context.builder();
  const NativeUse& use = context.use();
  KernelThunk& thunk = builder.Keep(std::make_shared<KernelThunk>(
      context, use.attributes, use.body, use.packed));
  MLRT_ASSIGN_OR_RETURN(const double nanos, thunk.Prepare());
  if (nanos > kLongestCalledKernelNanos)
    return Unsupported("it is long enough to run as a kernel");

  const native::Address table =
      builder.Reserve(int64_t{8} * KernelThunk::kMostPorts);
  const auto pass = [&](int64_t port, native::Address data) {
    builder.Store(DType::kI64, {table.base, table.offset + 8 * port},
                  builder.Pointer(data));
  };
  for (int i = 0; i < context.num_operands(); ++i) {
    if (context.constant(i) != nullptr) continue;
    const native::Tensor& operand = context.tensor(i);
    builder.GuardAgainstNan(operand.elements, operand.dtype);
    pass(i, builder.AddressOf(operand));
  }
  for (int i = 0; i < context.num_results(); ++i) {
    const Type& type = context.result(i);
    const native::Address data = builder.Reserve(
        type.shape.num_elements() * static_cast<int64_t>(SizeOf(type.dtype)));
    pass(context.num_operands() + i, data);
    context.SetResult(native::Tensor{.address = data});
  }
  builder.Guard(
      builder.Call(&KernelThunk::Call,
                   {builder.Constant(reinterpret_cast<intptr_t>(&thunk)),
                    builder.Pointer(table), native::kNoId, native::kNoId},
                   kThunkNanos + nanos));
  return absl::OkStatus();
}

// Makes sure that a later write to a buffer leaves what was read from it.
absl::Status Detach(Builder& builder, native::Tensor& tensor) {
  if (tensor.buffer >= 0 || tensor.constant != nullptr) return absl::OkStatus();
  if (!tensor.shape.is_static() ||
      tensor.shape.num_elements() > native::kMostComputedElements)
    return Unsupported("its result is too large");
  tensor = {
      .dtype = tensor.dtype,
      .shape = tensor.shape,
      .elements = builder.Fetch(builder.ElementsOf(tensor), tensor.dtype)};
  return absl::OkStatus();
}

}  // namespace

bool NativeContext::is_small() const {
  for (int i = 0; i < num_results(); ++i) {
    const int64_t count = result(i).shape.num_elements();
    if (count <= 0 || count > native::kMostComputedElements) return false;
  }
  return std::ranges::all_of(use_.operands, &native::Tensor::is_readable) &&
         num_operands() > 0 && shape(0).num_elements() > 0;
}

void NativeContext::SetResult(native::Elements elements) {
  SetResult(native::Tensor{.elements = std::move(elements)});
}

void NativeContext::SetResult(native::Tensor same_elements) {
  const Type& type = result(static_cast<int>(results_.size()));
  // The rules would take a constant's own shape for the result's.
  if (same_elements.constant != nullptr && same_elements.shape != type.shape)
    same_elements = {.elements = builder_.ElementsOf(same_elements)};
  same_elements.dtype = type.dtype;
  same_elements.shape = type.shape;
  results_.push_back(std::move(same_elements));
}

absl::StatusOr<std::vector<native::Tensor>> AddToRoutine(Builder& builder,
                                                         const NativeUse& use) {
  std::vector<OperandInfo> operands;
  operands.reserve(use.operands.size());
  bool reads_buffer = false;
  for (const native::Tensor* operand : use.operands) {
    builder.NoteUse(*operand);
    reads_buffer |= operand->buffer >= 0;
    const Value* known = KnownValue(builder, *operand);
    operands.push_back({Type::TensorOf(operand->dtype, operand->shape), known,
                        known != nullptr});
  }
  std::vector<Type> results;
  results.reserve(use.result_dtypes.size());
  for (DType dtype : use.result_dtypes)
    results.push_back(Type::TensorOf(dtype));
  NativeContext context(RuleContext(use.op, use.attributes, operands,
                                    absl::MakeSpan(results), use.body),
                        builder, use);
  MLRT_RETURN_IF_ERROR(ApplyShapeRule(context));
  if (const auto form = use.form != nullptr ? use.form : use.op.native)
    form(context);
  MLRT_RETURN_IF_ERROR(context.refusal);
  if (context.results().empty()) MLRT_RETURN_IF_ERROR(CallKernel(context));
  for (native::Tensor& result : context.results()) {
    if (reads_buffer) MLRT_RETURN_IF_ERROR(Detach(builder, result));
    builder.NoteCopy(result);
  }
  if (builder.is_full()) return Unsupported("the code would be too long");
  return std::move(context.results());
}

}  // namespace mlrt::internal
