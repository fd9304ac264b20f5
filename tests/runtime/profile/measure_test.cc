// Measured runs under every schedule, and the gauge of `auto`.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/loops/auto_window.h"
#include "runtime/profile/recorder.h"
#include "tests/support/matchers.h"
#include "tests/support/schedules.h"

namespace mlrt::internal {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

// Fails in iteration `%bad` of the outer loop.
constexpr std::string_view kNest = R"(
  func @main(%n: i64, %bad: i64) -> (sum: i64) {
    %count, %total = async_while @step(true, 0, 0, %n, %bad) {invariant_size = 2, name = "outer"}
    %ignored, %sum = await_all %count, %total
    return %sum
  }
  func @step(%more: promise<bool>, %i_in: future<i64>, %i_out: promise<i64>,
             %sum_in: future<i64>, %sum_out: promise<i64>, %n: i64, %bad: i64) {
    %i = await %i_in
    %next = add %i, 1
    set %i_out, %next
    %go = less %next, %n
    set %more, %go
    %later = async @map(%i)
    %gap = sub %i, %bad
    %checked = div 1, %gap
    %part, %sum = await_all %later, %sum_in
    %larger = add %sum, %part
    set %sum_out, %larger
  }
  func @map(%n: i64) -> i64 {
    %sum = pmap @item(%n, 0) {name = "map"}
    return %sum
  }
  func @item(%in: future<i64>, %out: promise<i64>, %counter: i64, %i: i64) {
    %found = while true, %i {name = "inner"} (%round, %x) {
      %y = delay %x, 5
      %again = less %round, 2
      yield %again, %y
    }
    %sum = await %in
    %larger = add %sum, %found
    set %out, %larger
  })";

class MeasureTest : public testing::Test {
 protected:
  std::string RunMeasured(const Schedule& schedule, int64_t bad) {
    return Describe(RunUnder(schedule, measured_,
                             {Value::Of<int64_t>(6), Value::Of(bad)},
                             {.recorder = &recorder_}));
  }

  const std::unique_ptr<const Executable> plain_ = LoadText(kNest);
  const Executable& measured_ = *plain_->Variant({.has_probes = true}).value();
  Recorder recorder_{measured_.probes, /*traces=*/true};
};

TEST_F(MeasureTest, OrdinaryCodeHasNoProbes) {
  EXPECT_TRUE(plain_->probes.empty());
}

TEST_F(MeasureTest, CountsAreExact) {
  for (const Schedule& schedule : AllSchedules()) {
    ASSERT_EQ(RunMeasured(schedule, -1), "20") << schedule;
    std::map<std::string_view, int64_t> counts;
    for (const Lane& lane : recorder_.lanes()) {
      for (size_t i = 0; i < lane.tallies.size(); ++i) {
        const Instruction& probed = *measured_.probes[i].instruction;
        const Tally& tally = lane.tallies[i];
        if (probed.opcode == Opcode::kOp) counts[probed.name()] += tally.count;
        if (tally.trips > 0) counts[LoopNameOf(probed)] += tally.trips;
        EXPECT_LE(tally.most_runners,
                  schedule.window.value_or(kWidestAutoWindow));
        EXPECT_LE(tally.peak_memory, recorder_.peak_memory);
      }
    }
    EXPECT_THAT(counts, ElementsAre(Pair("delay", 45), Pair("inner", 45),
                                    Pair("map", 15), Pair("outer", 6)))
        << schedule;
  }
}

TEST_F(MeasureTest, ErrorsAreThoseOfAnOrdinaryRun) {
  const std::string error = RunEverywhere(*plain_, {6, 3});
  ASSERT_THAT(error, testing::HasSubstr("iteration 3 of 'outer'"));
  for (const Schedule& schedule : AllSchedules())
    EXPECT_EQ(RunMeasured(schedule, 3), error) << schedule;
}

// Ends iterations that each work for `worked` until the gauge rests, and
// returns for how many it then rests. That is 0 if it never does.
int64_t RestAfter(OverlapGauge& gauge, int64_t period, int64_t worked) {
  gauge.OnRecruit();
  for (int64_t i = 1; i <= 1000 && !gauge.is_resting(); ++i)
    gauge.OnIteration(i * period, worked);
  int64_t rest = 0;
  for (; gauge.is_resting(); ++rest) gauge.OnRestedIteration();
  return rest;
}

// On the seeded scheduler's clock, which jumps to the next timer.
TEST(OverlapTest, CountsWaitsForTheOutsideButNotAwaits) {
  const auto plain = LoadText(R"(
    func @main(%first: i64, %others: i64) -> (sum: i64) {
      %sum = pmap @item(4, 0, %first, %others) {invariant_size = 2}
      return %sum
    }
    func @item(%in: future<i64>, %out: promise<i64>, %counter: i64, %i: i64,
               %first: i64, %others: i64) {
      %is_first = equal %i, 0
      %micros = where %is_first, %first, %others
      %found = delay %i, %micros
      %sum = await %in
      %larger = add %sum, %found
      set %out, %larger
    })");
  const Executable& measured = *plain->Variant({.has_probes = true}).value();
  const auto overlap = [&](int64_t first, int64_t others) {
    Recorder recorder(measured.probes, /*traces=*/false);
    EXPECT_OK(RunUnder({.window = 4}, measured,
                       {Value::Of(first), Value::Of(others)},
                       {.recorder = &recorder}));
    for (const Tally& tally : recorder.lanes().front().tallies) {
      if (tally.trips > 0)
        return static_cast<double>(tally.busy_nanos) /
               static_cast<double>(tally.nanos);
    }
    return 0.0;
  };
  EXPECT_NEAR(overlap(1'000'000, 1'000'000), 4, 0.01);
  EXPECT_NEAR(overlap(1'000'000, 0), 1, 0.01);
}

TEST(OverlapGaugeTest, IterationsThatGainNothingRest) {
  OverlapGauge overlapping, tiny, chained;
  EXPECT_EQ(RestAfter(overlapping, 10'000, 15'000), 0);
  EXPECT_EQ(overlapping.widening(), 1);
  EXPECT_GT(RestAfter(tiny, 1'000, 2'000), 0);
  for (int64_t rest : {24, 128, 512, 512})
    EXPECT_EQ(RestAfter(chained, 100'000, 95'000), rest);
}

TEST(OverlapGaugeTest, FarLongerIterationsWidenTheWindow) {
  OverlapGauge gauge;
  gauge.OnRecruit();
  int64_t now = 0;
  gauge.OnIteration(now, 0);
  for (int64_t widening : {1, 330 / 50}) {
    for (int64_t worked : {10, 10, 10, 330, 10, 10, 10, 10})
      gauge.OnIteration(now += 1000 * worked, 1000 * worked);
    EXPECT_EQ(gauge.widening(), widening);
  }
  EXPECT_FALSE(gauge.is_resting());
}

// The seeded clock makes every iteration long enough to recruit and too chained
// to overlap, so runners leave and come back.
TEST(OverlapGaugeTest, ALoopThatRestsMissesNoIteration) {
  const auto program = LoadText(R"(
    func @main(%n: i64) -> (a: i64, b: i64) {
      %count, %total = async_while @step(true, 0, 0, %n) {invariant_size = 1}
      %a = await %total
      %b = pmap @item(%n, 0)
      return %a, %b
    }
    func @step(%more: promise<bool>, %i_in: future<i64>, %i_out: promise<i64>,
               %in: future<i64>, %out: promise<i64>, %n: i64) {
      %i = await %i_in
      %next = add %i, 1
      set %i_out, %next
      %go = less %next, %n
      set %more, %go
      call @item(%in, %out, %i, %i)
    }
    func @item(%in: future<i64>, %out: promise<i64>, %counter: i64, %i: i64) {
      %sum = await %in
      %larger = while true, %sum (%round, %x) {
        %y = add %x, %i
        %again = less %round, 1999
        yield %again, %y
      }
      set %out, %larger
    })");
  for (const Schedule& schedule : AllSchedules(2)) {
    if (schedule.window) continue;
    EXPECT_EQ(Describe(RunUnder(schedule, *program, {Value::Of<int64_t>(400)})),
              "159600000, 159600000")
        << schedule;
  }
}

}  // namespace

}  // namespace mlrt::internal
