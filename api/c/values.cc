#include <cstddef>
#include <cstdint>
#include <utility>
#include <variant>

#include "api/c/bridge.h"
#include "api/c/mlrt.h"
#include "runtime/value/dtype.h"
#include "runtime/value/shape.h"

namespace mlrt::c_api {

static_assert(MLRT_BOOL == static_cast<int>(mlrt::DType::kBool) &&
              MLRT_I64 == static_cast<int>(mlrt::DType::kI64) &&
              MLRT_F32 == static_cast<int>(mlrt::DType::kF32) &&
              MLRT_BF16 == internal::kNumDTypes - 1);

absl::StatusOr<mlrt::DType> OpenDType(mlrt_dtype dtype) {
  if (dtype < MLRT_BOOL || static_cast<int>(dtype) >= internal::kNumDTypes)
    return Invalid("there is no element type number ", dtype);
  return static_cast<mlrt::DType>(dtype);
}

absl::StatusOr<absl::Span<const int64_t>> OpenShape(const int64_t* shape,
                                                    int32_t rank) {
  if (rank < 0) return Invalid("the rank is negative: ", rank);
  MLRT_RETURN_IF_ERROR(internal::CheckRank(rank));
  if (rank > 0) MLRT_REQUIRE(shape);
  return absl::MakeConstSpan(shape, rank);
}

}  // namespace mlrt::c_api

using mlrt::c_api::Create;
using mlrt::c_api::Guard;
using mlrt::c_api::Lend;
using mlrt::c_api::Open;
using mlrt::c_api::OpenDType;
using mlrt::c_api::OpenShape;

namespace {

absl::Status Add(mlrt_values* values, const char* name, mlrt::Value value) {
  MLRT_REQUIRE(values);
  MLRT_REQUIRE(name);
  Open(values)->push_back({name, std::move(value)});
  return absl::OkStatus();
}

template <typename T>
const T* GetIf(const mlrt_values* values, size_t index) {
  if (index >= Open(values)->size()) return nullptr;
  return std::get_if<T>(&(*Open(values))[index].value);
}

}  // namespace

mlrt_error* mlrt_tensor_copy(mlrt_dtype dtype, const int64_t* shape,
                             int32_t rank, const void* data,
                             mlrt_tensor** out) {
  return Create(out, [&]() -> absl::StatusOr<mlrt::Tensor> {
    MLRT_ASSIGN_OR_RETURN(const auto type, OpenDType(dtype));
    MLRT_ASSIGN_OR_RETURN(const auto dims, OpenShape(shape, rank));
    return mlrt::Tensor::Copy(type, dims, data);
  });
}

mlrt_error* mlrt_tensor_borrow(mlrt_dtype dtype, const int64_t* shape,
                               int32_t rank, const void* data, void* user,
                               mlrt_release_fn release, mlrt_tensor** out) {
  mlrt::c_api::UserData owner(user, release);
  return Create(out, [&]() -> absl::StatusOr<mlrt::Tensor> {
    MLRT_ASSIGN_OR_RETURN(const auto type, OpenDType(dtype));
    MLRT_ASSIGN_OR_RETURN(const auto dims, OpenShape(shape, rank));
    return mlrt::Tensor::Borrow(type, dims, data,
                                release == nullptr ? nullptr : owner.Share());
  });
}

mlrt_error* mlrt_tensor_share(const mlrt_tensor* tensor, mlrt_tensor** out) {
  return Create(out, [&]() -> absl::StatusOr<mlrt::Tensor> {
    MLRT_REQUIRE(tensor);
    return *Open(tensor);
  });
}

void mlrt_tensor_free(mlrt_tensor* tensor) { delete Open(tensor); }

mlrt_dtype mlrt_tensor_dtype(const mlrt_tensor* tensor) {
  return static_cast<mlrt_dtype>(Open(tensor)->dtype());
}
int32_t mlrt_tensor_rank(const mlrt_tensor* tensor) {
  return static_cast<int32_t>(Open(tensor)->shape().size());
}
const int64_t* mlrt_tensor_shape(const mlrt_tensor* tensor) {
  return Open(tensor)->shape().data();
}
int64_t mlrt_tensor_num_elements(const mlrt_tensor* tensor) {
  return Open(tensor)->num_elements();
}
size_t mlrt_tensor_num_bytes(const mlrt_tensor* tensor) {
  return Open(tensor)->num_bytes();
}
const void* mlrt_tensor_data(const mlrt_tensor* tensor) {
  return Open(tensor)->data();
}

mlrt_error* mlrt_values_new(mlrt_values** out) {
  return mlrt::c_api::CreateDefault(out);
}

void mlrt_values_free(mlrt_values* values) { delete Open(values); }

mlrt_error* mlrt_values_add_tensor(mlrt_values* values, const char* name,
                                   const mlrt_tensor* tensor) {
  return Guard([&]() -> absl::Status {
    MLRT_REQUIRE(tensor);
    return Add(values, name, *Open(tensor));
  });
}

mlrt_error* mlrt_values_add_list(mlrt_values* values, const char* name,
                                 const mlrt_tensor* const* tensors,
                                 size_t count) {
  return Guard([&]() -> absl::Status {
    MLRT_ASSIGN_OR_RETURN(mlrt::List list,
                          mlrt::c_api::OpenAll(tensors, count));
    return Add(values, name, std::move(list));
  });
}

mlrt_error* mlrt_values_add_none(mlrt_values* values, const char* name) {
  return Guard([&] { return Add(values, name, std::monostate()); });
}

size_t mlrt_values_count(const mlrt_values* values) {
  return Open(values)->size();
}

const char* mlrt_values_name(const mlrt_values* values, size_t index) {
  if (index >= Open(values)->size()) return nullptr;
  return (*Open(values))[index].name.c_str();
}

mlrt_kind mlrt_values_kind(const mlrt_values* values, size_t index) {
  if (GetIf<mlrt::Tensor>(values, index) != nullptr) return MLRT_TENSOR;
  return GetIf<mlrt::List>(values, index) != nullptr ? MLRT_LIST : MLRT_NONE;
}

const mlrt_tensor* mlrt_values_tensor(const mlrt_values* values, size_t index) {
  return Lend<mlrt_tensor>(GetIf<mlrt::Tensor>(values, index));
}

size_t mlrt_values_list_size(const mlrt_values* values, size_t index) {
  const auto* list = GetIf<mlrt::List>(values, index);
  return list == nullptr ? 0 : list->size();
}

const mlrt_tensor* mlrt_values_list_element(const mlrt_values* values,
                                            size_t index, size_t element) {
  const auto* list = GetIf<mlrt::List>(values, index);
  if (list == nullptr) return nullptr;
  return mlrt::c_api::LendAt<mlrt_tensor>(*list, element);
}

const mlrt_tensor* mlrt_values_find_tensor(const mlrt_values* values,
                                           const char* name) {
  if (name == nullptr) return nullptr;
  return Lend<mlrt_tensor>(mlrt::FindTensor(*Open(values), name));
}
