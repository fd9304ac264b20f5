#include "tools/timing.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "runtime/base/clock.h"
#include "runtime/base/status.h"

namespace mlrt::tools {
namespace {

using internal::SteadyNow;

double MillisecondsBetween(int64_t start, int64_t end) {
  return static_cast<double>(end - start) / 1e6;
}

// One caller's runs. Its memory is bounded, however long the benchmark.
struct alignas(64) Client {
  static constexpr int64_t kMaxSamples = 1 << 18;

  void Record(double milliseconds) {
    if (++runs <= kMaxSamples) {
      samples.push_back(milliseconds);
    } else if (const uint64_t slot = random() % runs; slot < kMaxSamples) {
      samples[slot] = milliseconds;
    }
  }

  absl::Status status;
  int64_t runs = 0;
  std::vector<double> samples;  // A uniform sample of the runs' times.
  std::mt19937_64 random{std::random_device()()};
};

// By nearest rank.
double Quantile(const std::vector<double>& sorted, double fraction) {
  return sorted[static_cast<size_t>(std::ceil(fraction * sorted.size())) - 1];
}

}  // namespace

std::string Timing::ToText() const {
  return absl::StrFormat(
      "%d run(s) by %d client(s): median %.4g ms, p99 %.4g ms, %.1f runs/s\n",
      runs, clients, median_ms, p99_ms, runs_per_second);
}

std::string Timing::ToJson() const {
  return absl::StrFormat(
      R"({"median_ms": %g, "p99_ms": %g, "runs_per_second": %g, "runs": %d, "clients": %d})"
      "\n",
      median_ms, p99_ms, runs_per_second, runs, clients);
}

absl::StatusOr<Timing> TimeRuns(absl::FunctionRef<absl::Status()> run,
                                absl::Duration duration, int clients) {
  std::vector<Client> all(clients);
  std::atomic<bool> has_failed = false;
  const double limit = absl::ToDoubleMilliseconds(duration);
  const int64_t start = SteadyNow();
  const auto call_repeatedly = [&](Client& client) {
    int64_t after = 0;
    do {
      const int64_t before = SteadyNow();
      client.status = run();
      after = SteadyNow();
      client.Record(MillisecondsBetween(before, after));
      if (!client.status.ok()) has_failed = true;
    } while (!has_failed && MillisecondsBetween(start, after) < limit);
  };
  {
    std::vector<std::jthread> others;
    for (int i = 1; i < clients; ++i)
      others.emplace_back([&, i] { call_repeatedly(all[i]); });
    call_repeatedly(all[0]);
  }
  const double seconds = MillisecondsBetween(start, SteadyNow()) / 1000;
  int64_t runs = 0;
  std::vector<double> samples;
  for (const Client& client : all) {
    MLRT_RETURN_IF_ERROR(client.status);
    runs += client.runs;
    samples.insert(samples.end(), client.samples.begin(), client.samples.end());
  }
  std::ranges::sort(samples);
  return Timing{clients, runs, Quantile(samples, 0.5), Quantile(samples, 0.99),
                runs / seconds};
}

}  // namespace mlrt::tools
