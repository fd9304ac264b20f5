#include "tools/tune/race.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "api/mlrt.h"
#include "runtime/base/status.h"

namespace mlrt::tools {
namespace {

// The shares of the budget by which the first two steps end.
constexpr double kEndOfScouting = 0.25;
constexpr double kEndOfSearch = 0.6;
constexpr size_t kMostSearchRounds = 25;
constexpr size_t kMostFinalRounds = 61;

// Ratios of times. No difference under the first is worth a larger window.
constexpr double kNegligible = 1.02;
// However wide its interval, a window that seems this much slower is not as
// good.
constexpr double kNoticeable = 1.05;
constexpr double kHopeless = 1.25;

// For each window, its seconds in each round until it was dropped.
class Rounds {
 public:
  // The time of `window` over that of `other`.
  Estimate Ratio(int64_t window, int64_t other) const {
    const std::vector<double>& over = seconds.at(window);
    const std::vector<double>& under = seconds.at(other);
    std::vector<double> ratios(std::min(over.size(), under.size()));
    for (size_t i = 0; i < ratios.size(); ++i) ratios[i] = over[i] / under[i];
    return Estimate::Of(std::move(ratios));
  }
  bool IsAsGood(int64_t window, int64_t other) const {
    const Estimate ratio = Ratio(window, other);
    return ratio.low <= kNegligible && ratio.median <= kNoticeable;
  }
  int64_t Best(const std::set<int64_t>& windows, int64_t reference) const {
    return std::ranges::min(windows, {}, [&](int64_t window) {
      return Ratio(window, reference).median;
    });
  }
  int64_t SmallestAsGood(const std::set<int64_t>& windows, int64_t best) const {
    return *std::ranges::find_if(
        windows, [&](int64_t window) { return IsAsGood(window, best); });
  }

  size_t count = 0;
  std::map<int64_t, std::vector<double>> seconds;
};

class Racer {
 public:
  Racer(int64_t own, Trials& trials) : own_(own), trials_(trials) {}

  absl::StatusOr<RaceResult> Run(const std::vector<int64_t>& rivals) {
    RaceResult result = {.own = own_, .chosen = own_};
    MLRT_RETURN_IF_ERROR(Scout(rivals));
    if (!living_.contains(own_)) return result;
    MLRT_RETURN_IF_ERROR(Search());
    if (const std::set<int64_t> fixed = FixedRivals(); !fixed.empty()) {
      const int64_t best = search_.Best(fixed, own_);
      const int64_t smallest = search_.SmallestAsGood(fixed, best);
      std::erase_if(living_, [&](int64_t window) {
        return fixed.contains(window) && window != best && window != smallest;
      });
      MLRT_RETURN_IF_ERROR(Final());
      if (HasFinal()) Decide(result);
    }
    Describe(result);
    return result;
  }

 private:
  std::set<int64_t> FixedRivals() const {
    std::set<int64_t> fixed = living_;
    fixed.erase(own_);
    fixed.erase(kAutoWindow);
    return fixed;
  }
  double CostOfRound() const {
    double cost = 0;
    for (int64_t window : living_) cost += cost_.at(window);
    return cost;
  }
  bool HasTimeForRound(double until) {
    return trials_.Spent() + CostOfRound() <= until;
  }
  bool HasFinal() const { return final_.count >= Estimate::kFewestSamples; }

  // The loop's own window has run in time before, and there is no race without
  // it. So if it is given up, the machine has stalled, and it is tried again.
  absl::StatusOr<std::optional<double>> TimeFirst(int64_t window) {
    std::optional<double> seconds;
    do {
      const double before = trials_.Spent();
      MLRT_ASSIGN_OR_RETURN(seconds,
                            trials_.Time(window, &peak_memory_[window]));
      cost_[window] = trials_.Spent() - before;
    } while (!seconds && window == own_ && trials_.Spent() < kEndOfSearch);
    return seconds;
  }

  absl::Status Scout(std::vector<int64_t> windows) {
    windows.insert(windows.begin(), own_);
    for (int64_t window : windows) {
      if (trials_.Spent() >= (FixedRivals().empty() ? 1 : kEndOfScouting))
        break;
      MLRT_ASSIGN_OR_RETURN(const std::optional<double> seconds,
                            TimeFirst(window));
      if (!seconds && window == own_) break;
      if (!seconds) continue;
      search_.seconds[window] = {*seconds};
      living_.insert(window);
    }
    search_.count = 1;
    while (FixedRivals().size() > 1 &&
           trials_.Spent() + Estimate::kFewestSamples * CostOfRound() >
               kEndOfSearch) {
      living_.erase(std::ranges::max(FixedRivals(), {}, [&](int64_t window) {
        return search_.seconds[window][0];
      }));
    }
    return absl::OkStatus();
  }

  absl::Status Search() {
    while (FixedRivals().size() > 1 && search_.count < kMostSearchRounds &&
           HasTimeForRound(kEndOfSearch)) {
      MLRT_RETURN_IF_ERROR(AddRound(search_));
      if (search_.count < Estimate::kFewestSamples) continue;
      const std::set<int64_t> fixed = FixedRivals();
      const int64_t best = search_.Best(fixed, own_);
      for (int64_t window : fixed) {
        if (search_.Ratio(window, best).low > kHopeless) living_.erase(window);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Final() {
    while (final_.count < kMostFinalRounds && HasTimeForRound(1))
      MLRT_RETURN_IF_ERROR(AddRound(final_));
    return absl::OkStatus();
  }

  // A window that was once fast enough is given up only in a stall of the
  // machine, or at the end of the budget. That round is left out.
  absl::Status AddRound(Rounds& rounds) {
    std::vector<int64_t> order(living_.begin(), living_.end());
    std::ranges::shuffle(order, random_);
    std::map<int64_t, double> round;
    for (int64_t window : order) {
      MLRT_ASSIGN_OR_RETURN(const std::optional<double> seconds,
                            trials_.Time(window, nullptr));
      if (!seconds) return absl::OkStatus();
      round[window] = *seconds;
    }
    for (const auto& [window, seconds] : round)
      rounds.seconds[window].push_back(seconds);
    ++rounds.count;
    return absl::OkStatus();
  }

  void Decide(RaceResult& result) const {
    result.best_rival = final_.Best(FixedRivals(), own_);
    const auto gains = [&](int64_t window) {
      return final_.Ratio(own_, window).low > kNegligible;
    };
    auto gaining = living_;
    std::erase_if(gaining, [&](int64_t window) { return !gains(window); });
    if (!gaining.empty()) {
      const int64_t best = final_.Best(gaining, own_);
      const int64_t smallest = final_.SmallestAsGood(living_, best);
      result.verdict = RaceResult::Verdict::kGain;
      result.chosen = gains(smallest) ? smallest : best;
    } else {
      result.verdict = RaceResult::Verdict::kNoGain;
      result.chosen = final_.SmallestAsGood(living_, own_);
    }
  }

  void Describe(RaceResult& result) const {
    result.own_seconds =
        Estimate::Of((HasFinal() ? final_ : search_).seconds.at(own_)).median;
    for (const auto& [window, peak_memory] : peak_memory_) {
      WindowResult& described = result.windows.emplace_back();
      described.window = window;
      if (!search_.seconds.contains(window)) continue;
      const Rounds& rounds =
          HasFinal() && living_.contains(window) ? final_ : search_;
      described.rounds = rounds.seconds.at(window).size();
      described.speedup = rounds.Ratio(own_, window);
      described.peak_memory = peak_memory;
    }
  }

  const int64_t own_;
  Trials& trials_;
  std::set<int64_t> living_;
  std::map<int64_t, double> cost_;  // Of a trial, as a share of the budget.
  std::map<int64_t, int64_t> peak_memory_;
  Rounds search_;
  Rounds final_;
  std::mt19937_64 random_;
};

}  // namespace

const WindowResult& RaceResult::Of(int64_t window) const {
  return *std::ranges::find(windows, window, &WindowResult::window);
}

absl::StatusOr<RaceResult> Race(int64_t own, const std::vector<int64_t>& rivals,
                                Trials& trials) {
  return Racer(own, trials).Run(rivals);
}

}  // namespace mlrt::tools
