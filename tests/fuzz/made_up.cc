#include "tests/fuzz/made_up.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "absl/log/check.h"
#include "runtime/value/list.h"

namespace mlrt::internal {
int64_t MadeUp::Integer() {
  if (!OneIn(8)) return static_cast<int64_t>(Below(7)) - 2;
  constexpr int kPowers[] = {3, 4, 5, 6, 8, 16, 24, 31, 32, 47, 48, 62, 63};
  const uint64_t near_power = (uint64_t{1} << Pick(kPowers)) + Below(3) - 1;
  return static_cast<int64_t>(OneIn(4) ? -near_power : near_power);
}

int64_t MadeUp::Length() {
  // Around the widths of vectors, panels, strips and tiles.
  constexpr int64_t kLengths[] = {0,  0,  7,  8,   9,    16,   17,
                                  33, 64, 65, 300, 1025, 9000, 70000};
  if (OneIn(64)) return int64_t{1} << (24 + Below(25));
  return OneIn(3) ? Pick(kLengths) : static_cast<int64_t>(1 + Below(5));
}

Shape MadeUp::AnyShape() {
  Shape shape;
  for (size_t rank = Below(OneIn(8) ? kMaxRank + 1 : 4); rank > 0; --rank) {
    shape.push_back(Length());
    if (!shape.is_within_limit()) shape[shape.rank() - 1] = 1;
  }
  return shape;
}

void MadeUp::SetElement(Value& tensor, int64_t index) {
  if (IsHalf(tensor.dtype())) {
    tensor.mutable_data<uint16_t>()[index] = static_cast<uint16_t>(random_());
    return;
  }
  VisitNumberOrBool(tensor.dtype(), [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    constexpr T kEdges[] = {Limits::quiet_NaN(), Limits::infinity(),
                            Limits::lowest(), Limits::max(),
                            Limits::denorm_min()};
    T element = OneIn(32) ? Pick(kEdges) : static_cast<T>(Integer());
    if constexpr (std::is_floating_point_v<T>) {
      if (OneIn(2)) element /= -4;
    }
    std::memcpy(tensor.mutable_data<T>() + index, &element, sizeof(T));
  });
}

Value MadeUp::TensorFitting(DType dtype, Shape shape) {
  if (!shape.has_rank()) shape = Shape::OfRank(static_cast<int>(Below(3)));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    // Unknown lengths often have to be equal.
    if (shape[axis] == kUnknownDim) shape[axis] = 5;
  }
  if (!shape.is_within_limit() || shape.num_elements() > kMostElements)
    return {};
  Value tensor = Value::Allocate(dtype, shape, nullptr).value();
  constexpr int64_t kPeriod = 37;
  const int64_t count = tensor.num_elements();
  for (int64_t i = 0; i < std::min(count, kPeriod); ++i) SetElement(tensor, i);
  char* const bytes = tensor.mutable_data<char>();
  const size_t total = tensor.num_bytes();
  for (size_t done = kPeriod * SizeOf(dtype); done < total; done *= 2)
    std::memcpy(bytes + done, bytes, std::min(done, total - done));
  return tensor;
}

Value MadeUp::Fitting(const Type& type) {
  if (type.kind == Type::Kind::kNone ||
      (type.is_optional && (type.is_vacant || OneIn(3)))) {
    return {};
  }
  if (type.kind == Type::Kind::kTensor)
    return TensorFitting(type.dtype, type.shape);
  Value list = NewList(type.dtype, nullptr).value();
  for (int left = type.is_vacant ? 0 : 3; left > 0; --left) {
    const Value element = TensorFitting(type.dtype, type.shape);
    if (!element.is_none()) CHECK_OK(ListPush(list, element, nullptr));
  }
  return list;
}

}  // namespace mlrt::internal
