#include "compiler/tensorflow/protos.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "compiler/tensorflow/tensorflow.pb.h"
#include "runtime/base/status.h"

namespace mlrt::internal::tensorflow {
namespace {

// A few bytes can stand for a tensor of any size, by repeating the last value.
constexpr int64_t kMostRepeatedBytes = int64_t{1} << 30;
constexpr int kReferenceOffset = 100;

// By TensorFlow's number for the type. Those that mlrt has bear our names.
constexpr std::string_view kTypeNames[] = {
    "invalid",    "f32",    "f64",       "i32",     "u8",      "i16",
    "i8",         "string", "complex64", "i64",     "bool",    "qint8",
    "quint8",     "qint32", "bf16",      "qint16",  "quint16", "u16",
    "complex128", "f16",    "resource",  "variant", "u32",     "u64"};

template <typename T, typename Values>
void FillFrom(const Values& values, Value& tensor) {
  T* data = tensor.mutable_data<T>();
  for (int64_t i = 0, count = tensor.num_elements(); i < count; ++i) {
    data[i] =
        values.empty()
            ? T()
            : static_cast<T>(values[std::min<int64_t>(i, values.size() - 1)]);
  }
}

void Fill(const TensorProto& proto, Value& tensor) {
  switch (tensor.dtype()) {
    case DType::kBool:
      return FillFrom<bool>(proto.bool_val(), tensor);
    case DType::kF32:
      return FillFrom<float>(proto.float_val(), tensor);
    case DType::kF64:
      return FillFrom<double>(proto.double_val(), tensor);
    case DType::kI64:
      return FillFrom<int64_t>(proto.int64_val(), tensor);
    case DType::kU32:
      return FillFrom<uint32_t>(proto.uint32_val(), tensor);
    case DType::kU64:
      return FillFrom<uint64_t>(proto.uint64_val(), tensor);
    case DType::kF16:
    case DType::kBF16:
      return FillFrom<uint16_t>(proto.half_val(), tensor);
    default:
      return VisitBySize(tensor.dtype(), [&]<typename T>(T) {
        FillFrom<T>(proto.int_val(), tensor);
      });
  }
}

}  // namespace

absl::StatusOr<DType> ToDType(int code) {
  if (code > kReferenceOffset) code -= kReferenceOffset;
  if (code < 0 || code >= std::ssize(kTypeNames))
    return Unsupported("element type number ", code);
  if (const std::optional<DType> dtype = DTypeNamed(kTypeNames[code]))
    return *dtype;
  return Unsupported("element type ", kTypeNames[code]);
}

absl::StatusOr<Shape> ToShape(const TensorShapeProto& shape) {
  if (shape.unknown_rank()) return Shape::Unranked();
  if (shape.dim_size() > kMaxRank)
    return Unsupported("a tensor of rank ", shape.dim_size());
  Shape result;
  for (const TensorShapeProto::Dim& dim : shape.dim())
    result.push_back(std::max(dim.size(), kUnknownDim));
  if (!result.is_within_limit())
    return Invalid("shape ", result, " is too large");
  return result;
}

absl::StatusOr<Value> TensorOfBytes(DType dtype, const Shape& shape,
                                    std::string_view bytes) {
  if (!shape.is_static() ||
      bytes.size() != shape.num_elements() * SizeOf(dtype)) {
    return Invalid("a tensor of type ", dtype, shape, " cannot have ",
                   bytes.size(), " bytes");
  }
  if (dtype == DType::kBool &&
      std::ranges::any_of(bytes, [](unsigned char byte) { return byte > 1; })) {
    return Invalid("a bool is neither 0 nor 1");
  }
  return Value::CopyOf(dtype, shape, bytes.data(), nullptr);
}

absl::StatusOr<Value> ToTensor(const TensorProto& tensor) {
  MLRT_ASSIGN_OR_RETURN(const DType dtype, ToDType(tensor.dtype()));
  MLRT_ASSIGN_OR_RETURN(const Shape shape, ToShape(tensor.tensor_shape()));
  if (!tensor.tensor_content().empty())
    return TensorOfBytes(dtype, shape, tensor.tensor_content());
  if (!shape.is_static())
    return Invalid("a constant cannot have shape ", shape);
  if (shape.num_elements() * SizeOf(dtype) > kMostRepeatedBytes) {
    return Unsupported("a constant of shape ", shape,
                       " that is not stored in full");
  }
  MLRT_ASSIGN_OR_RETURN(Value value, Value::Allocate(dtype, shape, nullptr));
  Fill(tensor, value);
  return value;
}

const AttrValue& AttrOf(const NodeDef& node, std::string_view name) {
  for (const NodeDef::Attr& attr : node.attr()) {
    if (attr.key() == name) return attr.value();
  }
  return AttrValue::default_instance();
}

}  // namespace mlrt::internal::tensorflow
