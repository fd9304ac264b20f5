#include "tests/support/text.h"

#include <string_view>

#include "compiler/text/parser.h"
#include "runtime/base/status.h"
#include "runtime/op/rule_context.h"

namespace mlrt::internal {
namespace {

absl::Status CopyTypes(RuleContext& context) {
  for (int i = 0; i < context.num_results(); ++i)
    context.result(i) = context.type(i);
  return absl::OkStatus();
}

absl::Status BroadcastShapes(RuleContext& context) {
  MLRT_ASSIGN_OR_RETURN(context.result().shape,
                        Broadcast(context.shape(0), context.shape(1)));
  return absl::OkStatus();
}

const OpRegistry* MakeToyOps() {
  auto* ops = new OpRegistry;
  ops->Add(
      {.name = "same",
       .operands = {"x", "y"},
       .optional_operands = 1,
       .repeats_last_operand = true,
       .attributes = {AttributeSpec::Optional("count", AttributeKind::kInt),
                      AttributeSpec::Optional("scale", AttributeKind::kFloat),
                      AttributeSpec::Optional("label", AttributeKind::kString),
                      AttributeSpec::Optional("sizes", AttributeKind::kInts),
                      AttributeSpec::Optional("to", AttributeKind::kDType)},
       .types = CopyTypes,
       .shapes = CopyTypes});
  ops->Add({.name = "pair",
            .operands = {"a", "b"},
            .num_results = 2,
            .types = CopyTypes,
            .shapes = CopyTypes});
  ops->Add({.name = "broadcast",
            .operands = {"a", "b"},
            .types = CopyTypes,
            .shapes = BroadcastShapes});
  return ops;
}

}  // namespace

const OpRegistry& ToyOps() {
  static const OpRegistry* const ops = MakeToyOps();
  return *ops;
}

absl::StatusOr<Module> ParseToy(std::string_view text) {
  return ParseModule(text, "t.mlasm", ToyOps());
}

std::string_view EveryFeature() {
  return R"(const @w = f32[3,3] [1.0, 2.5, -0.0, inf, nan, -nan:0x1, 1e-45, 8.0, 9.0]
const @"all true" = bool[100] true
var @total: i64 = 0
var @state: f32[?] = f32[2] [0.0, 1.0]

func @main(%n: i64, %"a/b:0": f32[?,16], %l: list<f32[!]>, %o: optional<list<u8[*]>>) -> (sum: i64, "y\n": f32[*]) {
  %a: f32[?,16] = same %"a/b:0", @w, @"all true" {count = -3, label = "é\"", scale = -0.0, sizes = [1, 2], to = bf16}
  %0: f64, %1: i32[0,3] = pair f64 0.1, i32[0,3] []
  %sum: i64, %l2: list<f32[*]> = while true, 0, %l {name = "steps"} (%i: i64, %acc: i64, %list: list<f32[*]>) {
    %r: i64[?] = if false {
      yield [1, 2]
    } else {
      yield []
    }
    yield false, %i, %list
  }
  if true {
    assign @total(%n)
  }
  %c: f16 = case %n {
    yield f16 0.1
  } {
    yield f16 65500.0
  }
  %v: f32 = call @f(%n)
  %f: future<f32> = async @f(3)
  %p: promise<f32>, %q: future<f32> = promise
  forward %p, %f
  %x: f32, %y: f32 = await_all %f, %q
  %fs: future<i64> = async_while @body(true, 0, %n) {invariant_size = 1, parallel_iterations = 8}
  await %fs
  pmap @item(%n)
  %t: f32[?] = read @state
  return %sum, %a
}

func @f(%n: i64) -> f32 {
  return 2.5
}

func @body(%more: promise<bool>, %in: future<i64>, %out: promise<i64>, %n: i64) {
  set %more, false
  %w: f32[3,3] = same @w
  forward %out, %in
}

func @item(%counter: i64, %index: i64) {
}
)";
}

}  // namespace mlrt::internal
