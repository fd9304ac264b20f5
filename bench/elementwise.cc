// The cost of one call of a small prepared op, on one thread with warm caches,
// and the cost of preparing it.
//
//   ./bazelw run //bench:elementwise

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "bench/repeated_op.h"
#include "benchmark/benchmark.h"
#include "compiler/text/parser.h"
#include "kernels/builtin_ops.h"
#include "runtime/bytecode/typing.h"

namespace mlrt::internal {
namespace {

struct Case {
  std::string op;
  std::vector<Shape> shapes;  // Of the f32 operands.
  Attributes attributes;
  std::vector<int64_t> axes;  // A last operand, unless it is empty.
  std::string body;           // Of `fused`. It makes %y of %a, %b and %c.
};

Module ParseFused(const Case& c) {
  const std::string_view names =
      std::string_view("%a, %b, %c").substr(0, 4 * c.shapes.size() - 2);
  return ParseModule(absl::StrCat("func @main(%a: f32[*], %b: f32[*], %c: "
                                  "f32[*]) {\n%y = fused ",
                                  names, " (", names, ") {\n", c.body,
                                  "\nyield %y\n}\n}"),
                     "bench", BuiltinOps())
      .value();
}

void Measure(benchmark::State& state, const Case& c, bool only_prepare) {
  std::vector<Value> operands;
  operands.reserve(c.shapes.size() + 1);
  for (const Shape& shape : c.shapes) operands.push_back(RandomFloats(shape));
  if (!c.axes.empty()) operands.push_back(Value::OfInts(c.axes));
  Module module;
  Body body;
  if (!c.body.empty()) {
    module = ParseFused(c);
    body =
        BodyOf(module.functions[0], module.functions[0].body.instructions[0]);
  }
  RepeatedOp op(c.op, std::move(operands), c.attributes, false, &body);
  while (state.KeepRunning()) only_prepare ? op.Prepare() : op.Run();
}

void AddBenchmarks() {
  const std::string chain =
      "%p = mul %a, %b\n%q = add %p, %c\n%r = sub %q, %a\n%y = mul %r, %b";
  const std::string best_path = "%p = add %a, %b\n%y = reduce_max %p, [0]";
  const std::string unit_rows =
      "%p = mul %a, %a\n%q = reduce_sum %p, [1] {keep_dims = 1}\n%r = sqrt "
      "%q\n%y = div %a, %r";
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
      {"fused", {{16, 1}, {16, 16}}, {}, {}, best_path},
      {"fused", {{2000, 16}}, {}, {}, unit_rows},
  };
  for (const int64_t size : {16, 256, 32768}) {
    cases.push_back({"add", {{size}, {size}}});
    for (const char* op : {"exp", "tanh", "sigmoid"}) {
      cases.push_back({op, {{size}}});
    }
    cases.push_back({"fused", {{size}, {size}, {size}}, {}, {}, chain});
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
