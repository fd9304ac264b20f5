#include "tests/runtime/soak/models.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/emit/writer.h"
#include "compiler/passes/pipeline.h"
#include "compiler/text/parser.h"
#include "kernels/builtin_ops.h"
#include "tests/compiler/passes/random_programs.h"

namespace mlrt::internal {
namespace {

// Two recurrent layers: blocks in a pipeline, and products that share tiles.
constexpr std::string_view kRecurrent = R"(
  func @main(%n: i64) -> (ys: f32[?,1,256]) {
    %noise = random_normal [256, 256] {seed = 1}
    %w = mul %noise, 0.06
    %xs = random_uniform [64, 1, 256] {seed = 2}
    %empty = list_new {dtype = f32}
    %h, %g, %all = while true, f32[1,256] 0, f32[1,256] 0, %empty (%i, %a, %b, %list: list<f32[1,256]>) {
      %x = gather %xs, %i
      %a2 = call @layer(%x, %a, %w)
      %b2 = call @layer(%a2, %b, %w)
      %longer = list_push %list, %b2
      %next = add %i, 1
      %more = less %next, %n
      yield %more, %a2, %b2, %longer
    }
    %ys = list_stack %all {empty_shape = [1, 256]}
    return %ys
  }
  func @layer(%x: f32[1,256], %h: f32[1,256], %w: f32[256,256]) -> f32[1,256] {
    %input = matmul %x, %w
    %state = matmul %h, %w
    %sum = add %input, %state
    %y = tanh %sum
    return %y
  })";

// A map whose rows are large enough to go straight into place.
constexpr std::string_view kMap = R"(
  func @main(%n: i64) -> (ys: f32[?,8,128]) {
    %w = random_normal [128, 128] {seed = 3}
    %empty = list_new {dtype = f32}
    %all = pmap @item(%n, %empty, %w) {invariant_size = 1}
    %ys = list_stack %all {empty_shape = [8, 128]}
    return %ys
  }
  func @item(%in: future<list<f32[8,128]>>, %out: promise<list<f32[8,128]>>,
             %counter: i64, %i: i64, %w: f32[128,128]) {
    %x = random_uniform [8, 128], %i
    %product = matmul %x, %w
    %y = softmax %product
    %list = await %in
    %longer = list_push %list, %y
    set %out, %longer
  })";

// A state that grows, behind waits. It divides by zero in iteration 40.
constexpr std::string_view kGrowing = R"(
  func @main(%n: i64) -> (state: i64[?]) {
    %state = while true, [1] (%i, %old: i64[?]) {
      %found = delay %i, 30
      %left = sub 40, %found
      %item = div 1000, %left
      %items = expand %item, [500]
      %new = concat %old, %items
      %next = add %i, 1
      %more = less %next, %n
      yield %more, %new
    }
    return %state
  })";

constexpr std::string_view kEndless = R"(
  func @main(%n: i64) {
    pmap @item(%n)
  }
  func @item(%counter: i64, %i: i64) {
    while true (%j) { yield true }
  })";

std::string Compile(std::string_view text, bool optimize, bool ignore_costs) {
  Module module = ParseModule(text, "soak", BuiltinOps()).value();
  PassContext context = {
      .module = module, .ops = BuiltinOps(), .ignore_costs = ignore_costs};
  if (optimize) CHECK_OK(Optimize(context));
  return WriteModule(module).value();
}

SoakModel Load(std::string name, std::string file, Values inputs) {
  Program program = Program::FromBytes(file).value();
  return {std::move(name), std::move(file), std::move(program),
          std::move(inputs)};
}

SoakModel WithOutcomes(SoakModel model) {
  Session session(Runtime({.threads = 1}), model.program);
  for (int run = 0; run < SoakModel::kSessionRuns; ++run) {
    model.expected.push_back(Fingerprint(session.Run(
        model.inputs, {.parallel_iterations = 1, .seed = kSoakSeed})));
  }
  return model;
}

SoakModel WithTrips(std::string_view name, std::string_view text, int64_t n,
                    bool optimize = true) {
  return Load(absl::StrCat(name, ", n = ", n),
              Compile(text, optimize, /*ignore_costs=*/false),
              {{"n", v2::Tensor::Scalar(n)}});
}

SoakModel Random(uint64_t seed) {
  const RandomProgram source = MakeRandomProgram(seed);
  SoakModel model = Load(absl::StrCat("random program ", seed),
                         Compile(source.text, true, /*ignore_costs=*/true), {});
  for (const Value& input : source.inputs) {
    const Port& port = model.program.inputs()[model.inputs.size()];
    model.inputs.push_back(
        {port.name,
         v2::Tensor::Copy(port.dtype, input.shape().dims(), input.data())
             .value()});
  }
  return model;
}

}  // namespace

std::vector<SoakModel> MakeSoakModels(int num_random) {
  std::vector<SoakModel> models = {
      WithOutcomes(WithTrips("recurrent", kRecurrent, 5)),
      WithOutcomes(WithTrips("recurrent", kRecurrent, 64)),
      WithOutcomes(WithTrips("map", kMap, 24)),
      WithOutcomes(WithTrips("growing", kGrowing, 30)),
      WithOutcomes(WithTrips("growing", kGrowing, 50)),
      // The passes would drop its loop, which computes nothing.
      WithTrips("endless", kEndless, 4, /*optimize=*/false),
  };
  models.reserve(models.size() + num_random);
  for (int seed = 0; seed < num_random; ++seed)
    models.push_back(WithOutcomes(Random(seed)));
  return models;
}

std::string Fingerprint(const absl::StatusOr<Values>& outcome) {
  if (!outcome.ok()) return outcome.status().ToString();
  std::string bits;
  for (const NamedValue& output : *outcome) {
    const auto& tensor = std::get<v2::Tensor>(output.value);
    absl::StrAppend(&bits, output.name, "[", absl::StrJoin(tensor.shape(), ","),
                    "]",
                    std::string_view(static_cast<const char*>(tensor.data()),
                                     tensor.num_bytes()));
  }
  return bits;
}

}  // namespace mlrt::internal
