// The cost of one call of a small prepared op, on one thread with warm caches,
// and the cost of preparing it.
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
  while (state.KeepRunning()) only_prepare ? op.Prepare() : op.Run();
}

void AddBenchmarks() {
  const Attributes chain = {{"steps", "mul 0 1; add 3 2; sub 4 0; mul 5 1"},
                            {"outputs", std::vector<int64_t>{6}}};
  const Attributes best_path = {{"steps", "add 0 1; reduce_max 2 [1,16]"},
                                {"outputs", std::vector<int64_t>{3}}};
  const Attributes unit_rows = {
      {"steps", "mul 0 0; reduce_sum 1 [1]; sqrt 2; div 0 3"},
      {"outputs", std::vector<int64_t>{4}},
      {"by_row", int64_t{1}}};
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
      // A decoder prepares this again at each step, as its keys grow.
      {"matmul", {{1, 128}, {100, 128}}, {{"transpose_b", int64_t{1}}}},
      {"fused_rows", {{16, 1}, {16, 16}}, best_path},
      {"fused_rows", {{2000, 16}}, unit_rows},
  };
  for (const int64_t size : {16, 256, 32768}) {
    cases.push_back({"add", {{size}, {size}}});
    for (const char* op : {"exp", "tanh", "sigmoid"}) {
      cases.push_back({op, {{size}}});
    }
    cases.push_back({"fused", {{size}, {size}, {size}}, chain});
    if (size <= 256)
      cases.push_back({"fused_rows", {{size}, {size}, {size}}, chain});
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
