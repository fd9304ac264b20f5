#include "api/value.h"

#include <algorithm>
#include <cstdint>
#include <new>
#include <utility>

#include "api/access.h"
#include "runtime/base/status.h"

namespace mlrt {
inline namespace v2 {
namespace {

#define MLRT_ROW(Name, ...)                         \
  static_assert(static_cast<int>(DType::k##Name) == \
                static_cast<int>(internal::DType::k##Name));
MLRT_DTYPES(MLRT_ROW)
#undef MLRT_ROW

internal::DType Inner(DType dtype) {
  return static_cast<internal::DType>(dtype);
}

absl::StatusOr<internal::Shape> CheckTensor(DType dtype,
                                            absl::Span<const int64_t> dims,
                                            const void* data) {
  if (static_cast<int>(dtype) >= internal::kNumDTypes) {
    return internal::Invalid("there is no element type number ",
                             static_cast<int>(dtype));
  }
  MLRT_ASSIGN_OR_RETURN(const internal::Shape shape,
                        internal::Shape::From(dims));
  if (data == nullptr && shape.num_elements() > 0)
    return internal::Invalid("the data is null");
  return shape;
}

}  // namespace

size_t SizeOf(DType dtype) { return internal::SizeOf(Inner(dtype)); }
std::string_view Name(DType dtype) { return internal::Name(Inner(dtype)); }

Tensor Access::Wrap(internal::Value tensor) {
  Tensor wrapped;
  static_assert(sizeof(wrapped.storage_) == sizeof(internal::Value));
  new (wrapped.storage_) internal::Value(std::move(tensor));
  return wrapped;
}

absl::StatusOr<internal::Value> Access::CopyOfHostData(
    internal::DType dtype, const internal::Shape& shape, const void* data) {
  MLRT_ASSIGN_OR_RETURN(internal::Value copy,
                        internal::Value::CopyOf(dtype, shape, data, nullptr));
  if (dtype == internal::DType::kBool) {
    for (uint8_t& byte :
         absl::MakeSpan(copy.mutable_data<uint8_t>(), copy.num_bytes()))
      byte = std::min<uint8_t>(byte, 1);
  }
  MLRT_RETURN_IF_ERROR(internal::MakeExternal(copy));
  return copy;
}

absl::StatusOr<Tensor> Tensor::Copy(DType dtype,
                                    absl::Span<const int64_t> shape,
                                    const void* data) {
  MLRT_ASSIGN_OR_RETURN(const internal::Shape checked,
                        CheckTensor(dtype, shape, data));
  MLRT_ASSIGN_OR_RETURN(internal::Value copy,
                        Access::CopyOfHostData(Inner(dtype), checked, data));
  return Access::Wrap(std::move(copy));
}

absl::StatusOr<Tensor> Tensor::Borrow(DType dtype,
                                      absl::Span<const int64_t> shape,
                                      const void* data,
                                      std::shared_ptr<const void> owner) {
  MLRT_ASSIGN_OR_RETURN(const internal::Shape checked,
                        CheckTensor(dtype, shape, data));
  if (reinterpret_cast<uintptr_t>(data) % SizeOf(dtype) != 0) {
    return internal::Invalid("the data is not aligned for ", Name(dtype));
  }
  if (checked.is_scalar()) return Copy(dtype, shape, data);
  MLRT_ASSIGN_OR_RETURN(
      internal::Value borrowed,
      internal::Value::External(Inner(dtype), checked, data, std::move(owner)));
  borrowed.tensor()->is_borrowed = true;
  return Access::Wrap(std::move(borrowed));
}

absl::Status Tensor::CheckCount(absl::Span<const int64_t> shape, size_t count) {
  MLRT_ASSIGN_OR_RETURN(const internal::Shape checked,
                        internal::Shape::From(shape));
  if (checked.num_elements() == static_cast<int64_t>(count))
    return absl::OkStatus();
  return internal::Invalid("shape ", checked, " needs ", checked.num_elements(),
                           " element(s), not ", count);
}

Tensor::Tensor(const Tensor& other) {
  new (storage_) internal::Value(Access::Unwrap(other));
}

Tensor& Tensor::operator=(const Tensor& other) {
  if (this != &other)
    const_cast<internal::Value&>(Access::Unwrap(*this)) = Access::Unwrap(other);
  return *this;
}

Tensor::~Tensor() { Access::Unwrap(*this).~Value(); }

DType Tensor::dtype() const {
  return static_cast<DType>(Access::Unwrap(*this).dtype());
}
absl::Span<const int64_t> Tensor::shape() const {
  return Access::Unwrap(*this).shape().dims();
}
int64_t Tensor::num_elements() const {
  return Access::Unwrap(*this).num_elements();
}
size_t Tensor::num_bytes() const { return Access::Unwrap(*this).num_bytes(); }
const void* Tensor::data() const { return Access::Unwrap(*this).data(); }

const Tensor* FindTensor(const Values& values, std::string_view name) {
  for (const NamedValue& named : values) {
    if (named.name == name) return std::get_if<Tensor>(&named.value);
  }
  return nullptr;
}

}  // namespace v2
}  // namespace mlrt
