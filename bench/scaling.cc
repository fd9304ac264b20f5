// How four kinds of parallel work scale: measured on as many threads as the
// machine has, and in simulation on at least 64.
//
//   ./bazelw run //bench:scaling [-- NAME...]

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "api/compiler.h"
#include "api/mlrt.h"
#include "tools/tune/prediction.h"

namespace mlrt {
namespace {

Tensor Floats(const std::vector<int64_t>& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  std::vector<float> elements(count);
  std::minstd_rand random(1);
  for (float& element : elements)
    element = static_cast<float>(random() % 201) / 1000 - 0.1f;
  return Tensor::Of<float>(shape, elements).value();
}

// `body` makes %y of %i and the invariants %a and %b.
std::string Map(const std::string& a, const std::string& b,
                const std::string& body) {
  return absl::Substitute(R"(
    func @main(%a: $0, %b: $1) -> (ys: f32[?,?]) {
      %n = dim %a {axis = 0}
      %empty = list_new %n {dtype = f32}
      %all = pmap @item(%n, %empty, %a, %b) {invariant_size = 2, name = "items"}
      %ys = list_stack %all {empty_shape = [0]}
      return %ys
    }
    func @item(%in: future<list<f32[?]>>, %out: promise<list<f32[?]>>, %counter: i64,
               %i: i64, %a: $0, %b: $1) {
      $2
      %list = await %in
      %longer = list_push %list, %y
      set %out, %longer
    })",
                          a, b, body);
}

struct Workload {
  std::string text;
  Values inputs;
};

// Equal items of two matrix products each.
Workload HeavyMap() {
  return {Map("f32[?,32,256]", "f32[256]", R"(
      %x = gather %a, %i
      %up = matmul %x, f32[256,256] 0.01
      %hidden = relu %up
      %down = matmul %hidden, f32[256,256] 0.02
      %coded = tanh %down
      %best = reduce_max %coded, [0] {keep_dims = 0}
      %y = add %best, %b)"),
          {{"a", Floats({4096, 32, 256})}, {"b", Floats({256})}}};
}

// Items of 2 to 400 small steps.
Workload RaggedMap() {
  constexpr int64_t kItems = 65536;
  std::vector<int64_t> counts(kItems);
  std::minstd_rand random(2);
  for (int64_t& count : counts)
    count = std::llround(
        2 * std::pow(200, static_cast<double>(random() % 1001) / 1000));
  return {Map("f32[?,24]", "i64[?]", R"(
      %start = gather %a, %i
      %count = gather %b, %i
      %y = while true, %start (%step, %x) {
        %field = matmul %x, f32[24,24] 0.04
        %slope = tanh %field
        %change = mul %slope, 0.01
        %moved = add %x, %change
        %done = add %step, 1
        %more = less %done, %count
        yield %more, %moved
      })"),
          {{"a", Floats({kItems, 24})},
           {"b", Tensor::Of<int64_t>({kItems}, counts).value()}}};
}

// 96 stages of about 40 microseconds. Each needs its own last value, and that
// of the stage before it.
Workload DeepPipeline() {
  constexpr int kStages = 96;
  std::string results;
  std::string starts;
  std::string parameters;
  std::string stages;
  for (int stage = 1; stage <= kStages; ++stage) {
    absl::SubstituteAndAppend(&results, ", %last$0", stage);
    absl::StrAppend(&starts, ", f32[256] 0");
    absl::SubstituteAndAppend(
        &parameters, ", %in$0: future<f32[256]>, %out$0: promise<f32[256]>",
        stage);
    absl::SubstituteAndAppend(&stages, R"(
      %state$0 = await %in$0
      %y$0 = call @settle(%state$0, %y$1)
      set %out$0, %y$0)",
                              stage, stage - 1);
  }
  return {absl::Substitute(R"(
    func @main(%n: i64, %x: f32[256]) -> (y: f32[256]) {
      %count$0 = async_while @step(true, 0$1, %n, %x) {invariant_size = 2, name = "time"}
      %y = await %last$4
      return %y
    }
    func @step(%more: promise<bool>, %i_in: future<i64>, %i_out: promise<i64>$2,
               %n: i64, %y0: f32[256]) {
      %i = await %i_in
      %next = add %i, 1
      set %i_out, %next
      %go = less %next, %n
      set %more, %go
      $3
    }
    func @settle(%start: f32[256], %drive: f32[256]) -> f32[256] {
      %settled = while true, %start (%round, %x) {
        %driven = add %x, %drive
        %y = tanh %driven
        %done = add %round, 1
        %again = less %done, 800
        yield %again, %y
      }
      return %settled
    })",
                           results, starts, parameters, stages, kStages),
          {{"n", Tensor::Scalar<int64_t>(512)}, {"x", Floats({256})}}};
}

Workload LargeProduct() {
  return {R"(
    func @main(%x: f32[?,2048]) -> (y: f32[?,2048]) {
      %y = matmul %x, f32[2048,2048] 0.01
      return %y
    })",
          {{"x", Floats({4096, 2048})}}};
}

void Report(const std::string& name, const Workload& workload) {
  const int cpus = Runtime().threads();
  const tools::PredictOptions options = {
      .threads = std::clamp(cpus, 64, tools::PredictOptions::kMostThreads),
      .most_measured_threads = cpus,
      .budget = absl::Seconds(40)};
  const Program program = Assemble(workload.text, name).value();
  std::cout
      << name << "\n"
      << tools::Predict(program, workload.inputs, options).value().ToText()
      << "\n"
      << std::flush;
}

}  // namespace
}  // namespace mlrt

int main(int argc, char** argv) {
  const std::set<std::string> wanted(argv + 1, argv + argc);
  for (const auto& [name, make] : {std::pair("heavy_map", &mlrt::HeavyMap),
                                   {"ragged_map", &mlrt::RaggedMap},
                                   {"deep_pipeline", &mlrt::DeepPipeline},
                                   {"large_product", &mlrt::LargeProduct}}) {
    if (wanted.empty() || wanted.contains(name)) mlrt::Report(name, make());
  }
}
