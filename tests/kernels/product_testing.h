// What the tests of products, convolutions and pooling share.

#ifndef MLRT_TESTS_KERNELS_PRODUCT_TESTING_H_
#define MLRT_TESTS_KERNELS_PRODUCT_TESTING_H_

#include <cstdint>
#include <random>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/op/attributes.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// Runs the op on its operands as variables and as constants, and expects the
// same bits. A read past the end of an operand faults.
absl::StatusOr<Value> RunBothWays(std::string_view op,
                                  const std::vector<Value>& operands,
                                  const Attributes& attributes = {});

// What the op's rules make of f32 operands of these shapes.
absl::StatusOr<Shape> ResultShape(std::string_view op,
                                  const std::vector<Shape>& operands,
                                  const Attributes& attributes = {});

// Calls `check` with each SIMD target that this processor has.
void OnEachTarget(absl::FunctionRef<void()> check);

// Floats in [-1, 1], or integers in [0, 10].
Value RandomTensor(DType dtype, const Shape& shape, std::mt19937& random);

std::vector<double> AsDoubles(const Value& tensor);

// Allows the rounding errors of sums of `terms` numbers from RandomTensor().
void ExpectClose(const Value& actual, const std::vector<double>& expected,
                 int64_t terms);

// tensor[index : index + 1]
Value RowOf(const Value& tensor, int64_t index);

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_KERNELS_PRODUCT_TESTING_H_
