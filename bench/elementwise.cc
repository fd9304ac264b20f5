// The cost of one call of a prepared elementwise op or reduction, on one thread
// with warm caches, and the cost of preparing it.
//
//   ./bazelw run //bench:elementwise

#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "benchmark/benchmark.h"
#include "kernels/builtin_ops.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {
namespace {

struct Case {
  std::string op;
  std::vector<Shape> shapes;  // Of the f32 operands.
  Attributes attributes;
  std::vector<int64_t> axes;  // A last operand, unless it is empty.
};

class OneThread final : public KernelHost {
 public:
  absl::Status CheckForStop() override { return absl::OkStatus(); }
  absl::Status ParallelFor(int64_t count,
                           absl::FunctionRef<void(int64_t)> tile) override {
    for (int64_t i = 0; i < count; ++i) tile(i);
    return absl::OkStatus();
  }
};

Value Ramp(DType dtype, const Shape& shape) {
  Value tensor = Value::Allocate(dtype, shape, nullptr).value();
  for (int64_t i = 0; dtype == DType::kF32 && i < shape.num_elements(); ++i) {
    tensor.mutable_data<float>()[i] = static_cast<float>(i % 37) / 9 - 2;
  }
  return tensor;
}

void Measure(benchmark::State& state, const Case& c, bool only_prepare) {
  const OpDef& op = *BuiltinOps().Find(c.op);
  std::vector<Value> registers;
  registers.reserve(c.shapes.size() + 2);
  for (const Shape& shape : c.shapes) {
    registers.push_back(Ramp(DType::kF32, shape));
  }
  if (!c.axes.empty()) registers.push_back(Value::OfInts(c.axes));
  std::vector<OperandInfo> operands(registers.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i] = {Type::Of(registers[i]), &registers[i]};
  }
  Type result;
  CHECK_OK(ApplyTypeRule(op, c.attributes, operands, {&result, 1}));
  Kernel kernel;
  do {
    RuleContext rules(op, c.attributes, operands, {&result, 1});
    CHECK_OK(ApplyShapeRule(rules));
    PrepareContext context(rules, nullptr, kernel);
    CHECK_OK(op.prepare(context));
  } while (only_prepare && state.KeepRunning());
  if (only_prepare) return;

  registers.push_back(Ramp(result.dtype, result.shape));
  std::vector<uint32_t> slots(registers.size());
  std::iota(slots.begin(), slots.end(), 0);
  OneThread host;
  KernelCall call(registers.data(), &host, nullptr);
  call.Select(slots.data(), &slots.back(), 0);
  while (state.KeepRunning()) CHECK(kernel(call));
}

void AddBenchmarks() {
  const Attributes chain = {{"steps", "mul 0 1; add 3 2; sub 4 0; mul 5 1"},
                            {"outputs", std::vector<int64_t>{6}}};
  std::vector<Case> cases = {
      {"add", {{16, 1}, {16, 16}}},
      {"sub", {{2000, 16}, {2000, 1}}},
      {"add", {{32, 1024}, {1024}}},
      {"reduce_max", {{16, 16}}, {}, {0}},
      {"reduce_sum", {{1, 32}}},
      {"reduce_sum", {{2000, 16}}, {}, {1}},
      {"reduce_mean", {{4, 32, 256}}, {}, {1}},
      {"arg_max", {{16, 16}}},
      {"softmax", {{1, 100}}},
  };
  for (const int64_t size : {16, 256, 32768}) {
    cases.push_back({"add", {{size}, {size}}});
    for (const char* op : {"exp", "tanh", "sigmoid"}) {
      cases.push_back({op, {{size}}});
    }
    cases.push_back({"fused", {{size}, {size}, {size}}, chain});
  }
  for (const Case& c : cases) {
    const std::string name = absl::StrCat(c.op, absl::StrJoin(c.shapes, ""));
    benchmark::RegisterBenchmark("call/" + name, Measure, c, false);
    benchmark::RegisterBenchmark("prepare/" + name, Measure, c, true);
  }
}

}  // namespace
}  // namespace mlrt::internal

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  mlrt::internal::AddBenchmarks();
  benchmark::RunSpecifiedBenchmarks();
}
