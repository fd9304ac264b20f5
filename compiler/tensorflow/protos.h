// TensorFlow's element types, shapes and stored tensors, as ours.

#ifndef MLRT_COMPILER_TENSORFLOW_PROTOS_H_
#define MLRT_COMPILER_TENSORFLOW_PROTOS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/value/value.h"

namespace mlrt::internal::tensorflow {

class AttrValue;
class NodeDef;
class TensorProto;
class TensorShapeProto;

// Each gives Unimplemented for an element type or a rank that mlrt lacks.
absl::StatusOr<DType> ToDType(int code);
absl::StatusOr<Shape> ToShape(const TensorShapeProto& shape);
absl::StatusOr<Value> ToTensor(const TensorProto& tensor);
absl::StatusOr<Value> TensorOfBytes(DType dtype, const Shape& shape,
                                    std::string_view bytes);

// A node's attribute. One that was left out has none of its fields.
const AttrValue& AttrOf(const NodeDef& node, std::string_view name);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_PROTOS_H_
