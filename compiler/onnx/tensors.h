// ONNX's element types, value types and stored tensors, as ours.

#ifndef MLRT_COMPILER_ONNX_TENSORS_H_
#define MLRT_COMPILER_ONNX_TENSORS_H_

#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"
#include "runtime/value/type.h"
#include "runtime/value/value.h"

namespace mlrt::internal::onnx {

class TensorProto;
class TypeProto;

// Each gives Unimplemented, with the type's name, for one that mlrt lacks.
absl::StatusOr<DType> ToDType(int64_t code);
absl::StatusOr<Type> ToType(const TypeProto& type);

// The dimensions that `type` declares, whether or not it has an element type.
Shape DeclaredShape(const TypeProto& type);

// Takes the elements out of `tensor`, to save a copy. External data must lie
// inside `folder`, even after symbolic links are followed.
absl::StatusOr<Value> TakeTensor(TensorProto& tensor,
                                 const std::filesystem::path& folder);

}  // namespace mlrt::internal::onnx

#endif  // MLRT_COMPILER_ONNX_TENSORS_H_
