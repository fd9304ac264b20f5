// Short ways to make and read tensors in tests.

#ifndef MLRT_TESTS_SUPPORT_VALUES_H_
#define MLRT_TESTS_SUPPORT_VALUES_H_

#include <algorithm>
#include <vector>

#include "absl/log/check.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

template <typename T>
Value TensorOf(const Shape& shape, const std::vector<T>& elements) {
  CHECK_EQ(shape.num_elements(), std::ssize(elements));
  Value tensor = Value::Allocate(DTypeOf<T>(), shape, nullptr).value();
  std::copy(elements.begin(), elements.end(), tensor.mutable_data<T>());
  return tensor;
}

template <typename T>
std::vector<T> ElementsOf(const Value& tensor) {
  CHECK(tensor.is_tensor() && tensor.dtype() == DTypeOf<T>());
  return std::vector<T>(tensor.data<T>(),
                        tensor.data<T>() + tensor.num_elements());
}

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_SUPPORT_VALUES_H_
