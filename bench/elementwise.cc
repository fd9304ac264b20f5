// The cost of one call of a prepared elementwise op or reduction, on one thread
// with warm caches, and the cost of preparing it.
//
//   ./bazelw run //bench:elementwise

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "bench/prepared_op.h"
#include "benchmark/benchmark.h"

namespace mlrt::internal {
namespace {

struct Case {
  std::string op;
  std::vector<Shape> shapes;  // Of the f32 operands.
  Attributes attributes;
  std::vector<int64_t> axes;  // A last operand, unless it is empty.
};

void Measure(benchmark::State& state, const Case& c, bool only_prepare) {
  std::vector<Value> operands;
  operands.reserve(c.shapes.size() + 1);
  for (const Shape& shape : c.shapes) operands.push_back(RandomFloats(shape));
  if (!c.axes.empty()) operands.push_back(Value::OfInts(c.axes));
  PreparedOp op(c.op, std::move(operands), c.attributes);
  if (only_prepare) {
    while (state.KeepRunning()) op.Prepare();
  } else {
    while (state.KeepRunning()) op.Run();
  }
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
