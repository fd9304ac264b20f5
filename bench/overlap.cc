// The memory of a long loop, how a full runtime treats a short request, how
// late a deadline stops native code, and what an idle runtime costs. Run it
// from the repository's root, on an idle machine.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <numeric>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/substitute.h"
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

void ReportPercentiles(benchmark::State& state, std::vector<double> micros) {
  std::ranges::sort(micros);
  state.counters["p50_us"] = micros[micros.size() / 2];
  state.counters["p99_us"] = micros[micros.size() * 99 / 100];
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
  ReportPercentiles(state, std::move(latencies));
}

// One cycle through 256 MiB, so that each step misses the caches.
Tensor RandomCycle() {
  std::vector<int64_t> next(32 << 20);
  std::iota(next.begin(), next.end(), 0);
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (size_t i = next.size() - 1; i > 0; --i)
    std::swap(next[i], next[random() % i]);
  return Tensor::Of<int64_t>({std::ssize(next)}, next).value();
}

// `body` makes %y of %x, in an endless loop.
void LatenessOfDeadline(benchmark::State& state, const char* type,
                        const char* start, const char* body) {
  static const Values inputs = {{"next", RandomCycle()}};
  const Program program = Assemble(absl::Substitute(R"(
    func @main(%next: i64[?]) -> (x: $0) {
      %last = while true, $1 (%i, %x) {
        $2
        yield true, %y
      }
      return %last
    })",
                                                    type, start, body),
                                   "endless")
                              .value();
  const Runtime runtime({.threads = 2});
  std::vector<double> lateness;
  for (int64_t micros = 5000; state.KeepRunning(); micros += 7) {
    const double seconds = SecondsOf([&] {
      CHECK(absl::IsDeadlineExceeded(
          runtime.Run(program, inputs, {.timeout = absl::Microseconds(micros)})
              .status()));
    });
    lateness.push_back(1e6 * seconds - static_cast<double>(micros));
  }
  ReportPercentiles(state, std::move(lateness));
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
BENCHMARK_CAPTURE(LatenessOfDeadline, sum, "i64", "0", "%y = add %x, %i")
    ->Iterations(300);
BENCHMARK_CAPTURE(LatenessOfDeadline, subnormals, "f32[8]", "f32[8] 1e-40",
                  "%half = mul %x, 0.5\n%y = add %half, 1e-40")
    ->Iterations(300);
BENCHMARK_CAPTURE(LatenessOfDeadline, misses, "i64", "0",
                  "%y = gather %next, %x")
    ->Iterations(300);
BENCHMARK_CAPTURE(LatenessOfDeadline, misses_in_inner_loop, "i64", "0", R"(
        %y = while true, %x (%k, %at) {
          %to = gather %next, %at
          %more = less %k, %i
          %is_long = greater %i, 100
          %goes_on = or %more, %is_long
          yield %goes_on, %to
        })")
    ->Iterations(300);
BENCHMARK(IdleRuntime)->Iterations(1)->Unit(benchmark::kSecond);

}  // namespace
}  // namespace mlrt

BENCHMARK_MAIN();
