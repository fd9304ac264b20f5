// What a window gains, for `async_while` and `pmap`. Run it on an idle machine.
//
// The time is that of one iteration. The counters are:
//
//   ideal_ns    the least that the dependences, threads and window allow
//   tbb_ns      tbb::parallel_for for a map, and otherwise parallel_pipeline
//   of_ideal    the ideal time over mlrt's, between `low` and `high` at 95%
//   over_serial mlrt's time over its time with a window of 1; `serial_low` is
//               the lower end of that interval
//   overlap     the iterations' work and waits, over mlrt's time
//   peak_bytes  the run's memory, as its limit counts it

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "bench/pairs.h"
#include "bench/synthetic_loop.h"
#include "benchmark/benchmark.h"
#include "runtime/fiber/arena_scheduler.h"
#include "runtime/fiber/machine.h"
#include "runtime/loops/auto_window.h"

namespace mlrt::internal {
namespace {

constexpr int kRounds = 9;

void Measure(benchmark::State& state, bool is_pmap) {
  const SyntheticLoop loop({.is_pmap = is_pmap,
                            .nanos = state.range(0),
                            .serial_percent = state.range(1),
                            .skew = state.range(2),
                            .wait_micros = state.range(3)});
  const int threads = static_cast<int>(state.range(4));
  const int64_t window = state.range(5);
  const int64_t widest =
      window != kAutoWindow
          ? window
          : std::max(kWidestAutoWindow, kAutoWindowPerThread * threads);
  const std::shared_ptr<Scheduler> scheduler = NewArenaScheduler(threads);
  tbb::task_arena arena(threads);
  const uint64_t digest = loop.RunWorkAlone();
  const auto seconds_of = [&](const auto& run) {
    return SecondsOf([&] { CHECK_EQ(run(), digest); });
  };
  ExecuteStats stats;
  const auto on_mlrt = [&] {
    return loop.RunOnMlrt(*scheduler, {.window = window, .stats = &stats});
  };

  const auto trips = static_cast<double>(loop.trips());
  std::vector<double> times, ideals, of_ideal, over_serial, overlaps;
  double serial = 0;
  for (int round = 0; round < kRounds; ++round) {
    const double work = seconds_of([&] { return loop.RunWorkAlone(); });
    seconds_of(on_mlrt);  // Wakes the workers.
    const double time = times.emplace_back(seconds_of(on_mlrt));
    // Waits make a serial run long, and steady.
    if (round == 0 || loop.wait_seconds() == 0)
      serial =
          seconds_of([&] { return loop.RunOnMlrt(*scheduler, {.window = 1}); });
    of_ideal.push_back(
        ideals.emplace_back(loop.IdealSeconds(work, threads, widest)) / time);
    over_serial.push_back(time / serial);
    overlaps.push_back((work + trips * loop.wait_seconds()) / time);
  }
  // Apart from those rounds, as oneTBB's workers spin on after their work.
  const double tbb = MedianSeconds(
      [&] { CHECK_EQ(loop.RunOnTbb(arena, widest), digest); }, 0.03);

  while (state.KeepRunning())
    state.SetIterationTime(Estimate::Of(times).median / trips);
  const Estimate efficiency = Estimate::Of(of_ideal);
  const Estimate cost = Estimate::Of(over_serial);
  state.counters = {{"ideal_ns", 1e9 * Estimate::Of(ideals).median / trips},
                    {"tbb_ns", 1e9 * tbb / trips},
                    {"of_ideal", efficiency.median},
                    {"low", efficiency.low},
                    {"high", efficiency.high},
                    {"over_serial", cost.median},
                    {"serial_low", cost.low},
                    {"overlap", Estimate::Of(overlaps).median},
                    {"peak_bytes", static_cast<double>(stats.peak_memory)}};
}

// The values of each argument, which are crossed. A window of 0 is `auto`.
struct Sweep {
  std::vector<int64_t> nanos = {20'000};
  std::vector<int64_t> serial_percent = {0, 25};
  std::vector<int64_t> skew = {1};
  std::vector<int64_t> wait_micros = {0};
  std::vector<int64_t> threads = {ThisMachine().cpus};
  std::vector<int64_t> window = {kAutoWindow};
};

void Register(const std::string& name, const Sweep& sweep) {
  for (const bool is_pmap : {false, true}) {
    benchmark::RegisterBenchmark(name + (is_pmap ? "/pmap" : "/async_while"),
                                 Measure, is_pmap)
        ->ArgsProduct({sweep.nanos, sweep.serial_percent, sweep.skew,
                       sweep.wait_micros, sweep.threads, sweep.window})
        ->ArgNames({"ns", "serial%", "skew", "wait_us", "threads", "window"})
        ->Iterations(1)
        ->UseManualTime();
  }
}

void RegisterSweeps() {
  Register("cost",
           {.nanos = {100, 1'000, 3'000, 6'000, 20'000, 100'000, 1'000'000},
            .serial_percent = {0, 25, 50, 100}});
  Register("window", {.window = {1, 2, 4, 16, 64}});
  Register("threads",
           {.threads = benchmark::CreateRange(1, ThisMachine().cpus, 2)});
  Register("skew", {.skew = {8, 64}});
  Register("wait", {.serial_percent = {0},
                    .wait_micros = {100, 1'000},
                    .window = {kAutoWindow, 8, 256}});
}

}  // namespace

}  // namespace mlrt::internal

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  mlrt::internal::RegisterSweeps();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
