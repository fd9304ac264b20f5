// ONNX's element types, value types and stored tensors, as ours.

#ifndef MLRT_COMPILER_ONNX_TENSORS_H_
#define MLRT_COMPILER_ONNX_TENSORS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <utility>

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

// Reads the stored tensors of a model in `folder`. External data must lie
// inside that, even after symbolic links are followed.
class TensorReader {
 public:
  explicit TensorReader(std::filesystem::path folder)
      : folder_(std::move(folder)) {}

  // Takes the elements out of `tensor`, to save a copy.
  absl::StatusOr<Value> Take(TensorProto& tensor);

 private:
  absl::StatusOr<Value> TakeElements(TensorProto& tensor);
  absl::StatusOr<Value> ReadExternal(const TensorProto& tensor, DType dtype,
                                     const Shape& shape);

  const std::filesystem::path folder_;
  std::map<std::filesystem::path, uint64_t> bytes_read_;
};

}  // namespace mlrt::internal::onnx

#endif  // MLRT_COMPILER_ONNX_TENSORS_H_
