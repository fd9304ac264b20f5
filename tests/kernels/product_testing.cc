#include "tests/kernels/product_testing.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <memory>

#include "absl/log/check.h"
#include "gtest/gtest.h"
#include "kernels/builtin_ops.h"
#include "kernels/simd/targets.h"
#include "runtime/base/status.h"
#include "runtime/op/evaluate.h"
#include "runtime/op/rule_context.h"

// It must follow kernels/simd/targets.h.
#include "hwy/targets.h"

namespace mlrt::internal {
namespace {

// A copy that ends where an unreadable page starts.
Value BeforeGuardPage(const Value& tensor) {
  if (tensor.is_scalar()) return tensor;
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t size = (tensor.num_bytes() / page + 2) * page;
  void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED);
  std::byte* const guard = static_cast<std::byte*>(pages) + size - page;
  CHECK_EQ(mprotect(guard, page, PROT_NONE), 0);
  std::byte* const data = guard - tensor.num_bytes();
  std::memcpy(data, tensor.data(), tensor.num_bytes());
  const std::shared_ptr<void> owner(pages,
                                    [size](void* p) { munmap(p, size); });
  return Value::External(tensor.dtype(), tensor.shape(), data, owner).value();
}

}  // namespace

absl::StatusOr<Value> RunBothWays(std::string_view op,
                                  const std::vector<Value>& operands,
                                  const Attributes& attributes) {
  const OpDef& def = *BuiltinOps().Find(op);
  std::vector<Value> guarded = operands;
  for (Value& operand : guarded) operand = BeforeGuardPage(operand);
  MLRT_ASSIGN_OR_RETURN(const auto plain, Evaluate(def, guarded, attributes));
  MLRT_ASSIGN_OR_RETURN(const auto packed, Evaluate(def, operands, attributes,
                                                    {.as_constants = true}));
  EXPECT_TRUE(SameBits(plain[0], packed[0]));
  return plain[0];
}

absl::StatusOr<Shape> ResultShape(std::string_view op,
                                  const std::vector<Shape>& operands,
                                  const Attributes& attributes) {
  const OpDef& def = *BuiltinOps().Find(op);
  std::vector<OperandInfo> infos(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    infos[i].type = Type::TensorOf(DType::kF32, operands[i]);
  }
  Type result;
  MLRT_RETURN_IF_ERROR(ApplyTypeRule(def, attributes, infos, {&result, 1}));
  RuleContext context(def, attributes, infos, {&result, 1});
  MLRT_RETURN_IF_ERROR(ApplyShapeRule(context));
  return result.shape;
}

void OnEachTarget(absl::FunctionRef<void()> check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

Value RandomTensor(DType dtype, const Shape& shape, std::mt19937& random) {
  Value tensor = Value::Allocate(dtype, shape, nullptr).value();
  const int64_t count = shape.num_elements();
  VisitNumber(dtype, [&]<typename T>(T) {
    T* const elements = tensor.mutable_data<T>();
    for (int64_t i = 0; i < count; ++i) {
      const auto bits = static_cast<double>(random() % 2001);
      elements[i] =
          static_cast<T>(IsFloat(dtype) ? bits / 1000 - 1 : bits / 200);
    }
  });
  return tensor;
}

std::vector<double> AsDoubles(const Value& tensor) {
  return VisitNumber(tensor.dtype(), [&]<typename T>(T) {
    const T* const elements = tensor.data<T>();
    return std::vector<double>(elements, elements + tensor.num_elements());
  });
}

void ExpectClose(const Value& actual, const std::vector<double>& expected,
                 int64_t terms) {
  const double tolerance = (actual.dtype() == DType::kF32 ? 2e-7 : 1e-15) *
                           static_cast<double>(terms + 2);
  const std::vector<double> elements = AsDoubles(actual);
  ASSERT_EQ(elements.size(), expected.size());
  for (size_t i = 0; i < elements.size(); ++i) {
    ASSERT_NEAR(elements[i], expected[i], tolerance) << "element " << i;
  }
}

Value RowOf(const Value& tensor, int64_t index) {
  Shape shape = tensor.shape();
  const size_t bytes = tensor.num_bytes() / shape[0];
  shape[0] = 1;
  return Value::View(tensor, shape, index * bytes, nullptr).value();
}

}  // namespace mlrt::internal
