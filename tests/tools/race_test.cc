// The tuner's statistics, on made-up times.

#include "tools/tune/race.h"

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "api/mlrt.h"
#include "gtest/gtest.h"

namespace mlrt::tools {
namespace {

using Verdict = RaceResult::Verdict;
using Times = std::map<int64_t, double>;

// A machine whose speed drifts by half, and whose trials vary by 4% on top.
class NoisyTrials final : public Trials {
 public:
  NoisyTrials(Times times, double budget, uint64_t seed)
      : times_(std::move(times)), budget_(budget), random_(seed) {}

  absl::StatusOr<std::optional<double>> Time(int64_t window,
                                             int64_t*) override {
    const double noise =
        0.96 + 0.08 * static_cast<double>(random_() % 1000) / 1000;
    const double time =
        std::exchange(stall, 0) +
        times_.at(window) * noise * (1.25 + 0.25 * std::sin(spent_ / 100));
    const double allowed = std::min(budget_ - spent_, 100.0);
    spent_ += std::min(time, allowed);
    return time > allowed ? std::nullopt : std::optional(time);
  }
  double Spent() override { return spent_ / budget_; }

  double stall = 0;  // Of the next trial.

 private:
  const Times times_;
  const double budget_;
  double spent_ = 0;
  std::mt19937_64 random_;
};

RaceResult RaceOn(int64_t own, const Times& times, uint64_t seed,
                  double budget = 1000) {
  NoisyTrials trials(times, budget, seed);
  std::vector<int64_t> rivals;
  for (const auto& [window, time] : times) {
    if (window != own) rivals.push_back(window);
  }
  return Race(own, rivals, trials).value();
}

void ExpectAlways(int64_t own, const Times& times, Verdict verdict,
                  int64_t chosen) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const RaceResult result = RaceOn(own, times, seed);
    EXPECT_EQ(result.verdict, verdict) << seed;
    EXPECT_EQ(result.chosen, chosen) << seed;
  }
}

TEST(RaceTest, NoiseIsNoGain) {
  ExpectAlways(
      kAutoWindow,
      {{kAutoWindow, 1}, {1, 1}, {2, 1}, {4, 1}, {8, 1}, {16, 1}, {32, 1}},
      Verdict::kNoGain, kAutoWindow);
}

TEST(RaceTest, TakesTheSmallestThatIsAsGood) {
  ExpectAlways(
      kAutoWindow,
      {{kAutoWindow, 1.3}, {1, 4}, {2, 1.12}, {4, 1}, {8, 1}, {16, 0.995}},
      Verdict::kGain, 4);
}

TEST(RaceTest, ReplacesAWindowThatTheProgramSets) {
  ExpectAlways(1, {{kAutoWindow, 1}, {1, 2}, {2, 1}, {4, 1}}, Verdict::kGain,
               kAutoWindow);
  ExpectAlways(32, {{kAutoWindow, 1.2}, {1, 2}, {2, 1}, {4, 1}, {32, 1}},
               Verdict::kNoGain, 2);
}

TEST(RaceTest, SlowWindowsDoNotUseUpTheBudget) {
  const Times times = {{kAutoWindow, 2}, {1, 500}, {2, 50}, {64, 2}, {256, 1}};
  ExpectAlways(kAutoWindow, times, Verdict::kGain, 256);
  const RaceResult result = RaceOn(kAutoWindow, times, 0);
  EXPECT_EQ(result.Of(1).rounds, 0);
  EXPECT_FALSE(result.Of(2).has_interval());
  EXPECT_NEAR(result.Of(256).speedup.median, 2, 0.05);
}

TEST(RaceTest, OneStallDoesNotEndTheRace) {
  NoisyTrials trials({{kAutoWindow, 2}, {4, 1}}, 1000, 0);
  trials.stall = 500;
  EXPECT_EQ(Race(kAutoWindow, {4}, trials).value().chosen, 4);
}

TEST(RaceTest, TooFewRoundsDecideNothing) {
  for (double budget : {1, 4, 15}) {
    const RaceResult result =
        RaceOn(kAutoWindow, {{kAutoWindow, 2}, {1, 1}, {2, 1}}, 0, budget);
    EXPECT_EQ(result.verdict, Verdict::kOutOfTime) << budget;
    EXPECT_EQ(result.chosen, kAutoWindow);
  }
}

}  // namespace
}  // namespace mlrt::tools
