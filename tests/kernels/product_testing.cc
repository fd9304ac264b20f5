#include "tests/kernels/product_testing.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstddef>
#include <cstring>
#include <memory>
#include <thread>
#include <utility>

#include "absl/log/check.h"
#include "gtest/gtest.h"
#include "kernels/builtin_ops.h"
#include "runtime/base/status.h"
#include "runtime/op/evaluate.h"
#include "runtime/op/kernel.h"
#include "runtime/op/rule_context.h"

// clang-format off
#define MLRT_USES_INTEGER_DOTS
#include "kernels/simd/targets.h"
#include "hwy/targets.h"
// clang-format on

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

// Runs the tiles from the back, and every other one on a second thread.
class BackwardHost final : public KernelHost {
 public:
  absl::Status CheckForStop() override { return absl::OkStatus(); }
  absl::Status ParallelFor(int64_t count,
                           absl::FunctionRef<void(int64_t)> tile) override {
    const auto run_from = [tile](int64_t last) {
      for (int64_t i = last; i >= 0; i -= 2) tile(i);
    };
    std::thread helper(run_from, count - 1);
    run_from(count - 2);
    helper.join();
    return absl::OkStatus();
  }
  int NumThreads() const override { return 64; }
};

// As the linker does, this takes the elements from what it packs.
absl::StatusOr<std::vector<Value>> RunOnConstants(
    const OpDef& def, std::vector<Value> operands,
    const Attributes& attributes) {
  BackwardHost host;
  EvaluateOptions options = {.as_constants = def.pack == nullptr,
                             .host = &host};
  std::vector<OperandInfo> infos;
  infos.reserve(operands.size());
  for (const Value& operand : operands)
    infos.push_back({Type::Of(operand), &operand, /*is_constant=*/true});
  std::vector<std::shared_ptr<const PackedConstant>> owners;
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (!def.Packs(i)) continue;
    MLRT_ASSIGN_OR_RETURN(owners.emplace_back(),
                          def.pack(RuleContext(def, attributes, infos, {}), i));
    options.packed[i] = owners.back().get();
    if (options.packed[i] == nullptr) continue;
    Value& operand = operands[i];
    EXPECT_TRUE(SameBits(options.packed[i]->Unpack(nullptr).value(), operand));
    MLRT_ASSIGN_OR_RETURN(
        operand,
        Value::External(operand.dtype(), operand.shape(), nullptr, nullptr));
  }
  return Evaluate(def, std::move(operands), attributes, options);
}

}  // namespace

absl::StatusOr<Value> RunBothWays(std::string_view op,
                                  const std::vector<Value>& operands,
                                  const Attributes& attributes) {
  const OpDef& def = *BuiltinOps().Find(op);
  std::vector<Value> guarded = operands;
  for (Value& operand : guarded) operand = BeforeGuardPage(operand);
  MLRT_ASSIGN_OR_RETURN(const auto plain, Evaluate(def, guarded, attributes));
  MLRT_ASSIGN_OR_RETURN(const auto packed,
                        RunOnConstants(def, operands, attributes));
  EXPECT_TRUE(SameBits(plain[0], packed[0]));
  return plain[0];
}

Value Compute(std::string_view op, std::vector<Value> operands,
              const Attributes& attributes) {
  return Evaluate(*BuiltinOps().Find(op), std::move(operands), attributes)
      .value()[0];
}

Value CastTo(DType dtype, const Value& tensor) {
  return Compute("cast", {tensor}, {{"to", dtype}});
}

Value Permuted(const Value& tensor, const std::vector<int64_t>& axes) {
  return Compute("transpose", {tensor}, {{"perm", axes}});
}

void ExpectRowsAloneGive(const Value& result, std::string_view op,
                         std::vector<Value> operands,
                         const Attributes& attributes) {
  const Value all = operands[0];
  const int64_t rows = all.shape()[0];
  if (rows < 2) return;
  for (const int64_t row : {int64_t{0}, rows / 2, rows - 1}) {
    operands[0] = RowOf(all, row);
    EXPECT_TRUE(SameBits(Compute(op, operands, attributes), RowOf(result, row)))
        << "row " << row;
  }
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
    // The higher bits are the lesser targets. A file that lacks this one must
    // take the next, as it would on such a processor.
    hwy::SetSupportedTargetsForTest(~(target - 1));
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

Value RandomTensor(DType dtype, const Shape& shape, std::mt19937& random) {
  if (IsHalf(dtype))
    return CastTo(dtype, RandomTensor(DType::kF32, shape, random));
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

Value RandomBytes(DType dtype, const Shape& shape, std::mt19937& random) {
  constexpr uint8_t kEnds[] = {0, 127, 128, 255};
  Value tensor = Value::Allocate(dtype, shape, nullptr).value();
  auto* const bytes = tensor.mutable_data<uint8_t>();
  for (int64_t i = 0, count = shape.num_elements(); i < count; ++i) {
    const auto bits = random();
    bytes[i] = bits % 8 < 4 ? kEnds[bits % 4] : bits >> 8;
  }
  return tensor;
}

Value Filled(DType dtype, const Shape& shape, double element) {
  return Compute("expand", {CastTo(dtype, Value::Of(element)),
                            Value::OfInts(shape.dims())});
}

std::vector<double> AsDoubles(const Value& tensor) {
  if (!IsNumber(tensor.dtype())) return AsDoubles(CastTo(DType::kF64, tensor));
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
    if (elements[i] == expected[i] ||
        (std::isnan(elements[i]) && std::isnan(expected[i])))
      continue;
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
