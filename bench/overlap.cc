// The memory of a long loop, how a full runtime treats a short request, and
// what an idle one costs. Run it from the repository's root, on an idle
// machine.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/log/check.h"
#include "api/compiler.h"
#include "api/mlrt.h"
#include "bench/pairs.h"
#include "benchmark/benchmark.h"

namespace mlrt {
namespace {

Program Example(const std::string& name) {
  return LoadModel("examples/" + name + ".mlasm").value();
}

void RunTrips(const Runtime& runtime, const Program& program, int64_t trips,
              const RunOptions& options = {}) {
  CHECK_OK(runtime.Run(program, {{"n", Tensor::Scalar(trips)}}, options));
}

void PeakMemoryOfCount(benchmark::State& state) {
  const Program program = Example("count");
  const Runtime runtime({.threads = 2});
  RunStats stats;
  while (state.KeepRunning()) {
    RunTrips(runtime, program, state.range(0),
             {.parallel_iterations = state.range(1), .stats = &stats});
  }
  state.counters["peak_bytes"] = static_cast<double>(stats.peak_memory);
}

void ShortRequestBehindEndlessOnes(benchmark::State& state) {
  const Program program = Example("pipeline");
  const Program endless = Example("count");
  const Runtime runtime({.threads = 2});
  const auto request = [&] { RunTrips(runtime, program, 1); };
  state.counters["alone_us"] =
      1e6 * Compare(request, request, 7, 0.005).first_seconds;

  const Cancellation stop;
  const auto hog = [&] {
    CHECK(
        absl::IsCancelled(runtime
                              .Run(endless, {{"n", Tensor::Scalar(INT64_MAX)}},
                                   {.cancellation = stop})
                              .status()));
  };
  const std::jthread first(hog);
  const std::jthread second(hog);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<double> latencies;
  while (state.KeepRunning()) {
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
    latencies.push_back(1e6 * SecondsOf(request));
  }
  stop.Cancel();
  std::ranges::sort(latencies);
  state.counters["p50_us"] = latencies[latencies.size() / 2];
  state.counters["p99_us"] = latencies[latencies.size() * 99 / 100];
}

void IdleRuntime(benchmark::State& state) {
  const Runtime runtime({.threads = 2});
  RunTrips(runtime, Example("pipeline"), 100);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const std::clock_t before = std::clock();
  while (state.KeepRunning())
    std::this_thread::sleep_for(std::chrono::seconds(1));
  state.counters["cpu_us_per_second"] =
      1e6 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
}

BENCHMARK(PeakMemoryOfCount)
    ->ArgsProduct({{100'000, 10'000'000}, {kAutoWindow, 32}})
    ->ArgNames({"trips", "window"})
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);
BENCHMARK(ShortRequestBehindEndlessOnes)
    ->Iterations(2000)
    ->Unit(benchmark::kMillisecond);
BENCHMARK(IdleRuntime)->Iterations(1)->Unit(benchmark::kSecond);

}  // namespace
}  // namespace mlrt

BENCHMARK_MAIN();
