// Finds the best window of one loop from noisy timings, in three steps:
//
// 1. *Scout:* time each window once, and keep as many as there is time for.
// 2. *Search:* time them in rounds, each in a new order, and drop the hopeless.
//    Only times of the same round are compared, so drift cancels.
// 3. *Final:* the best of many noisy figures flatters itself, so time the
//    leaders afresh, and decide on those times alone.

#ifndef MLRT_TOOLS_TUNE_RACE_H_
#define MLRT_TOOLS_TUNE_RACE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/estimate.h"

namespace mlrt::tools {

// Runs the model with one loop's window set, within a budget of time.
class Trials {
 public:
  // Seconds a run, or nothing if a run was given up as too slow. If
  // `peak_memory` is not null, it is filled in.
  virtual absl::StatusOr<std::optional<double>> Time(int64_t window,
                                                     int64_t* peak_memory) = 0;
  // The share of the budget that has gone, from 0 to 1 or a little more.
  virtual double Spent() = 0;

 protected:
  ~Trials() = default;
};

struct WindowResult {
  bool has_interval() const { return rounds >= Estimate::kFewestSamples; }

  int64_t window = 0;
  size_t rounds = 0;  // 0 if it was given up as too slow.
  Estimate speedup;   // Over the loop's own window.
  int64_t peak_memory = 0;
};

struct RaceResult {
  enum class Verdict {
    kOutOfTime,
    kNoGain,  // `chosen` is the loop's own, or a smaller one that is as fast.
    kGain,
  };

  const WindowResult& Of(int64_t window) const;

  Verdict verdict = Verdict::kOutOfTime;
  int64_t own = 0;
  double own_seconds = 0;
  // The smallest window that is as good as the best. `auto` counts as smallest.
  int64_t chosen = 0;
  int64_t best_rival = 0;  // The best of the fixed windows but `own`.
  // Those that were tried, ascending. A finalist's figures are the final's.
  std::vector<WindowResult> windows;
};

// `rivals` are the other windows to try, the most promising first. One of them
// must be fixed.
absl::StatusOr<RaceResult> Race(int64_t own, const std::vector<int64_t>& rivals,
                                Trials& trials);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_TUNE_RACE_H_
