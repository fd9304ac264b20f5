#include <sys/prctl.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "api/mlrt.h"
#include "compiler/emit/writer.h"
#include "compiler/text/parser.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kernels/builtin_ops.h"
#include "runtime/native/back_end.h"
#include "runtime/native/lowering.h"
#include "runtime/native/machine_code.h"
#include "runtime/native/site.h"
#include "tests/support/schedules.h"

namespace mlrt {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::NanSensitiveFloatEq;
using ::testing::Pointwise;

// A counted loop that carries `%x`. BODY defines `%y`, its next value.
std::string Loop(std::string_view type, std::string_view start,
                 std::string_view body) {
  return absl::StrReplaceAll(
      R"(
    func @main(%n: i64) -> (x: TYPE) {
      %last = while true, START {name = "main"} (%i, %x) {
        BODY
        %j = add %i, 1
        %more = less %j, %n
        yield %more, %y
      }
      return %last
    })",
      {{"TYPE", type}, {"START", start}, {"BODY", body}});
}

internal::Module Parse(const std::string& text) {
  return internal::ParseModule(text, "t", internal::BuiltinOps()).value();
}

Program Load(const std::string& text) {
  return Program::FromBytes(internal::WriteModule(Parse(text)).value()).value();
}

Values Trips(int64_t n) { return {{"n", Tensor::Scalar<int64_t>(n)}}; }

int64_t NativeTrips(const Program& program, const Values& inputs,
                    const Runtime& runtime = Runtime()) {
  Profile profile;
  EXPECT_TRUE(runtime.Run(program, inputs, {.profile = &profile}).ok());
  return profile.loops.at(0).native_trips;
}

// The process's mappings of no file that have these permissions.
int64_t AnonymousBytes(std::string_view permissions) {
  std::ifstream maps("/proc/self/maps");
  int64_t bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(permissions) == std::string::npos ||
        line.find_first_of("/[") != std::string::npos)
      continue;
    char* dash = nullptr;
    bytes -= std::strtoll(line.c_str(), &dash, 16);
    bytes += std::strtoll(dash + 1, nullptr, 16);
  }
  return bytes;
}

class NativeTest : public testing::Test {
 protected:
  void SetUp() override {
    if (internal::native::TargetVectorBytes() == 0)
      GTEST_SKIP() << "this processor gets no native code";
  }
  void TearDown() override { internal::native::SetEagerForTesting(false); }

  const std::string sum_ = Loop("i64", "0", "%y = add %x, %i");
};

TEST_F(NativeTest, OnlyAHotLoopGetsCode) {
  const Program program = Load(sum_);
  EXPECT_EQ(NativeTrips(program, Trips(100)), 0);
  EXPECT_GT(NativeTrips(program, Trips(1'000'000)), 900'000);
  EXPECT_EQ(NativeTrips(program, Trips(100)), 100);
}

TEST_F(NativeTest, TheOptionTurnsItOffAlsoWhereCodeExists) {
  const Program program = Load(sum_);
  EXPECT_GT(NativeTrips(program, Trips(100'000)), 0);
  EXPECT_EQ(
      NativeTrips(program, Trips(100'000), Runtime({.native_code = false})), 0);
}

TEST_F(NativeTest, AProfileListsTheLoopsTimeAsOneOp) {
  Profile profile;
  RunStats stats;
  ASSERT_TRUE(Runtime()
                  .Run(Load(sum_), Trips(100'000),
                       {.stats = &stats, .profile = &profile})
                  .ok());
  EXPECT_EQ(stats.iterations, 100'000);
  EXPECT_EQ(profile.loops.at(0).trips, 100'000);
  EXPECT_EQ(profile.ops.at(0).op, "native loop");
  EXPECT_EQ(profile.ops.at(0).location, "main");
  EXPECT_EQ(profile.ops.at(0).calls, profile.loops.at(0).native_trips);
}

TEST_F(NativeTest, AnErrorNamesItsIterations) {
  const Program program = Load(Loop("i64", "0", R"(
      %y = while true, %x {name = "inner"} (%k, %z) {
        %place = add %i, %k
        %gap = sub 300002, %place
        %part = div 1000000, %gap
        %sum = add %z, %part
        %goes_on = less %k, 2
        yield %goes_on, %sum
      })"));
  EXPECT_THAT(Runtime().Run(program, Trips(1'000'000)).status().message(),
              HasSubstr("division by zero (in @main, iteration 300000 of "
                        "'main', iteration 2 of 'inner'"));
}

TEST_F(NativeTest, ADeadlineEndsAnEndlessLoopAndOneWithinAnother) {
  const Program nested = Load(Loop("i64", "0", R"(
      %is_stuck = equal %i, 200000
      %y = while true, %x (%k, %z) {
        %sum = add %z, %k
        yield %is_stuck, %sum
      })"));
  for (const Program& program : {Load(sum_), nested}) {
    EXPECT_TRUE(absl::IsDeadlineExceeded(
        Runtime()
            .Run(program, Trips(INT64_MAX), {.timeout = absl::Milliseconds(50)})
            .status()));
  }
}

TEST_F(NativeTest, ADeadlineEndsAKernelThatItsValuesMakeLong) {
  const Program program = Load(Loop("f32[1,1,1,1]", "f32[1,1,1,1] 0", R"(
      %is_late = greater %i, 20000
      %side = where %is_late, 30000.0, 1.0
      %box = mul f32[1,4] [0, 0, 1, 1], %side
      %mean = roi_align f32[1,1,2,2] 1, %box, [0], [1, 1]
      %y = add %x, %mean)"));
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      Runtime()
          .Run(program, Trips(20003), {.timeout = absl::Milliseconds(200)})
          .status()));
}

TEST_F(NativeTest, CollectedRowsCountTowardTheMemoryLimit) {
  const Program program = Load(R"(
    func @main(%n: i64) -> (all: i64[?]) {
      %empty = list_new {dtype = i64}
      %list = while true, %empty (%i, %l: list<i64>) {
        %pushed = list_push %l, %i
        %more = less %i, %n
        yield %more, %pushed
      }
      %all = list_stack %list
      return %all
    })");
  RunStats stats;
  const RunOptions options = {.max_memory = 4 << 20, .stats = &stats};
  EXPECT_TRUE(absl::IsResourceExhausted(
      Runtime().Run(program, Trips(INT64_MAX), options).status()));
  EXPECT_LE(stats.peak_memory, 4 << 20);
  EXPECT_TRUE(Runtime().Run(program, Trips(100'000), options).ok());
}

TEST_F(NativeTest, OneRoutineServesSequencesOfEveryLength) {
  const Program program = Load(R"(
    func @main(%xs: f32[?,3]) -> (sum: f32[3]) {
      %n = dim %xs {axis = 0}
      %sum = while true, f32[3] 0 (%i, %x) {
        %row = gather %xs, %i
        %y = add %x, %row
        %j = add %i, 1
        %more = less %j, %n
        yield %more, %y
      }
      return %sum
    })");
  internal::native::SetEagerForTesting(true);
  const std::vector<float> ones(60, 1);
  for (int64_t n = 1; n < 20; ++n) {
    const Tensor xs = Tensor::Copy(DType::kF32, {n, 3}, ones.data()).value();
    EXPECT_EQ(NativeTrips(program, {{"xs", xs}}), n);
  }
}

// The blocks have 200, 201 and more rows. A NaN makes the routine give up.
// Counts its inputs in a table, and gives the count that each had before. The
// bin of -1 is for a NaN, which native code leaves to the interpreter.
constexpr std::string_view kHistogram = R"(
    func @main(%bins: i64[?], %table: f32[?]) -> (table: f32[?], before: f32[?]) {
      %n = dim %bins {axis = 0}
      %none = list_new {dtype = f32}
      %last, %all = while true, %table, %none {name = "main"} (%i, %t, %list: list<f32>) {
        %bin = gather %bins, %i
        %place = unsqueeze %bin, [0]
        %old = gather %t, %bin
        %next = scatter_elements %t, %place, [1.0] {reduction = "add"}
        %longer = list_push %list, %old
        %j = add %i, 1
        %more = less %j, %n
        yield %more, %next, %longer
      }
      %before = list_stack %all
      return %last, %before
    })";

TEST_F(NativeTest, ALargeTensorIsWrittenInPlaceOnceTheLoopOwnsIt) {
  const Program program = Load(std::string(kHistogram));
  std::minstd_rand random(1);
  // More lengths than a loop has routines.
  for (int64_t length = 2000; length < 2007; ++length) {
    std::vector<int64_t> bins(50'000);
    std::vector<float> counts(length);
    counts.back() = std::numeric_limits<float>::quiet_NaN();
    const Tensor start = Tensor::Of<float>({length}, counts).value();
    std::vector<float> before;
    for (int64_t& bin : bins) {
      bin = before.size() == 30'000 ? -1 : static_cast<int64_t>(random() % 100);
      before.push_back(counts[bin < 0 ? length - 1 : bin]++);
    }
    const Values inputs = {
        {"bins", Tensor::Of<int64_t>({std::ssize(bins)}, bins).value()},
        {"table", start}};
    EXPECT_GT(NativeTrips(program, inputs), 10'000);
    const Values outputs = Runtime().Run(program, inputs).value();
    EXPECT_THAT(FindTensor(outputs, "table")->values<float>(),
                Pointwise(NanSensitiveFloatEq(), counts));
    EXPECT_THAT(FindTensor(outputs, "before")->values<float>(),
                Pointwise(NanSensitiveFloatEq(), before));
    EXPECT_EQ(start.values<float>()[0], 0);
  }
}

TEST_F(NativeTest, WhatWasComputedBeforeAWriteDoesNotSeeIt) {
  const Program program = Load(Loop("f32[128]", "f32[128] -1", R"(
      %at = mod %i, 127
      %place = unsqueeze %at, [0]
      %was_low = less %x, 0.0
      %raised = update_slice %x, [1.0], %place
      %ones = where %was_low, f32[128] 1, 0.0
      %lows = reduce_sum %ones, [0] {keep_dims = 1}
      %y = update_slice %raised, %lows, [127])"));
  internal::native::SetEagerForTesting(true);
  EXPECT_GT(NativeTrips(program, Trips(100)), 0);
  const Values outputs = Runtime().Run(program, Trips(100)).value();
  EXPECT_EQ(FindTensor(outputs, "x")->values<float>()[127], 127 - 99);
}

TEST_F(NativeTest, AnIterationMayFillMostOfTheLog) {
  std::string writes =
      "%at = mod %i, 1000\n%place = unsqueeze %at, [0]\n%y0 = update_slice %x, "
      "f32[480] 0, %place\n";
  for (int i = 1; i <= 6; ++i) {
    absl::StrAppend(&writes, "%y", i, " = update_slice %y", i - 1,
                    ", f32[480] 1, %place\n");
    const Program program = Load(Loop(
        "f32[2000]", "f32[2000] 0",
        absl::StrCat(writes, "%y = update_slice %y", i, ", [2.0], %place")));
    EXPECT_EQ(NativeTrips(program, Trips(50'000)) > 40'000, i < 6) << i;
  }
}

TEST_F(NativeTest, ALoopThatReadsWhatItOverwroteKeepsACopy) {
  const Program program = Load(Loop("i64[40]", "i64[40] 0", R"(
      %at = mod %i, 40
      %place = unsqueeze %at, [0]
      %count = unsqueeze %i, [0]
      %first = update_slice %x, %count, %place
      %old = gather %x, %place
      %y = scatter_elements %first, [0], %old {reduction = "max"})"));
  EXPECT_GT(NativeTrips(program, Trips(100'000)), 0);
  const Values outputs = Runtime().Run(program, Trips(100'000)).value();
  // Had it read the new element, this would be 99,999.
  EXPECT_EQ(FindTensor(outputs, "x")->values<int64_t>()[0], 99'960);
}

TEST_F(NativeTest, RowsOfAFusedOpGoStraightIntoTheirList) {
  const Program program = Load(R"(
    func @main(%xs: f32[?,2]) -> (all: f32[?,2], before: f32[?,2]) {
      %none = list_new {dtype = f32}
      %list, %_, %old = while true, %none, [0], %none (
          %i, %l: list<f32[2]>, %start, %earlier: list<f32[2]>) {
        %size = add %i, 200
        %end = add %start, %size
        %block = slice %xs, %start, %end
        %is_late = equal %i, 4
        %kept = if %is_late { yield %l } else { yield %earlier }
        %rows = fused %block (%x) {
          %twice = add %x, %x
          %y = sub %twice, f32[2] [1, 2]
          yield %y
        }
        %pushed = list_push_rows %l, %rows
        %more = less %i, 6
        yield %more, %pushed, %end, %kept
      }
      %all = list_stack %list
      %before = list_stack %old
      return %all, %before
    })");
  constexpr int64_t kRows = 1421;
  std::vector<float> xs(2 * kRows);
  std::iota(xs.begin(), xs.end(), 0.0F);
  xs[500] = std::numeric_limits<float>::quiet_NaN();
  std::vector<float> expected = xs;
  for (size_t i = 0; i < xs.size(); ++i)
    expected[i] = 2 * xs[i] - static_cast<float>(1 + i % 2);
  internal::native::SetEagerForTesting(true);
  const Values inputs = {{"xs", *Tensor::Of<float>({kRows, 2}, xs)}};
  const auto first_rows = [&](int64_t rows) {
    return testing::Pointwise(
        testing::NanSensitiveFloatEq(),
        std::vector(expected.begin(), expected.begin() + 2 * rows));
  };
  for (int run = 0; run < 2; ++run) {
    const int64_t before = internal::native::NumEagerSuccesses();
    const Values outputs = Runtime().Run(program, inputs).value();
    EXPECT_THAT(FindTensor(outputs, "all")->values<float>(), first_rows(kRows));
    EXPECT_THAT(FindTensor(outputs, "before")->values<float>(),
                first_rows(806));
    EXPECT_EQ(internal::native::NumEagerSuccesses() - before, 6);
  }
}

TEST_F(NativeTest, ASliceThatKeptAllRowsMayCutSomeOffLater) {
  internal::native::SetEagerForTesting(true);
  const Program program = Load(R"(
    func @main(%xs: f32[?,2]) -> (y: f32[?,2]) {
      %y = fused %xs (%x) {
        %head = slice %x, [0], [1000]
        %twice = add %head, %head
        yield %twice
      }
      return %y
    })");
  for (const int64_t rows : {500, 500, 3000}) {
    const Tensor xs =
        *Tensor::Of<float>({rows, 2}, std::vector<float>(2 * rows));
    const Values outputs = Runtime().Run(program, {{"xs", xs}}).value();
    EXPECT_THAT(FindTensor(outputs, "y")->shape(),
                ElementsAre(std::min<int64_t>(rows, 1000), 2));
  }
}

TEST_F(NativeTest, ARowWithANanIsLeftToTheInterpreter) {
  internal::native::SetEagerForTesting(true);
  // Only in the first does the state keep a NaN until the routine ends.
  for (const char* next : {"add %x, %row", "mul %row, 2.0", "add %x, 1.0"}) {
    const Program program = Load(absl::StrReplaceAll(R"(
      func @main(%xs: f32[3,4]) -> (rows: f32[?,4]) {
        %none = list_new {dtype = f32}
        %_, %list = while true, f32[4] 0, %none (%i, %x, %l: list<f32[4]>) {
          %read = gather %xs, %i
          %row = mul %read, 3.0
          %y = NEXT
          %pushed = list_push %l, %row
          %more = less %i, 2
          yield %more, %y, %pushed
        }
        %rows = list_stack %list
        return %rows
      })",
                                                     {{"NEXT", next}}));
    std::vector<float> xs(12, 1);
    EXPECT_EQ(NativeTrips(program, {{"xs", *Tensor::Of<float>({3, 4}, xs)}}),
              3);
    xs[2] = std::numeric_limits<float>::quiet_NaN();
    EXPECT_LT(NativeTrips(program, {{"xs", *Tensor::Of<float>({3, 4}, xs)}}), 3)
        << next;
  }
}

TEST_F(NativeTest, AShapeFromOutsideTheLoopIsCheckedOnEachEntry) {
  internal::native::SetEagerForTesting(true);
  const auto executable = internal::LoadText(R"(
    func @main(%n: i64) -> (x: i64) {
      %shape = unsqueeze %n, 0
      %last = while true, 0 (%i, %x) {
        %copies = expand %i, %shape
        %sum = reduce_sum %copies
        %y = add %x, %sum
        %more = less %i, 4
        yield %more, %y
      }
      return %last
    })");
  const int64_t before = internal::native::NumEagerSuccesses();
  // There are more of these than a site has routines.
  for (int64_t n = 1; n < 8; ++n)
    EXPECT_EQ(internal::RunEverywhere(*executable, {n}), absl::StrCat(10 * n));
  EXPECT_GT(internal::native::NumEagerSuccesses(), before);
}

TEST_F(NativeTest, DivisionByAConstantIsExact) {
  internal::native::SetEagerForTesting(true);
  std::mt19937_64 random(1);
  const auto any = [&] {
    const auto bits = static_cast<int64_t>(random());
    return bits >> random() % 64;
  };
  const Runtime runtime({.threads = 1});
  for (int round = 0; round < 300; ++round) {
    const int64_t divisor = round < 63 ? int64_t{1} << round
                            : round < 126
                                ? INT64_MAX >> (round - 63)
                                : std::max<int64_t>(any() & INT64_MAX, 2);
    const std::vector<int64_t> dividends = {
        any(),   any(),       INT64_MAX, INT64_MIN,
        divisor, divisor - 1, -divisor,  INT64_MAX / divisor * divisor - 1};
    std::vector<int64_t> expected;
    expected.reserve(2 * dividends.size());
    for (int64_t x : dividends) expected.push_back(x / divisor);
    for (int64_t x : dividends)
      expected.push_back(x % divisor + (x % divisor < 0 ? divisor : 0));
    const Program program =
        Load(absl::StrReplaceAll(R"(
      func @main(%x: i64[8]) -> (y: i64[16]) {
        %last = while true, i64[16] 0 (%i, %old) {
          %quotient = div %x, DIVISOR
          %remainder = mod %x, DIVISOR
          %y = concat %quotient, %remainder
          yield false, %y
        }
        return %last
      })",
                                 {{"DIVISOR", absl::StrCat(divisor)}}));
    const int64_t before = internal::native::NumEagerSuccesses();
    const Values outputs =
        runtime.Run(program, {{"x", *Tensor::Of<int64_t>({8}, dividends)}})
            .value();
    ASSERT_EQ(internal::native::NumEagerSuccesses(), before + 1);
    ASSERT_THAT(FindTensor(outputs, "y")->values<int64_t>(),
                testing::ElementsAreArray(expected))
        << divisor;
  }
}

TEST_F(NativeTest, ThreadsShareARoutineThatCallsAKernel) {
  const Program program =
      Load(Loop("i64[3]", "[1, 0, 0]", "%y = cum_sum %x, [0]"));
  const Runtime runtime({.threads = 4});
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      const Values outputs = runtime.Run(program, Trips(50'000)).value();
      EXPECT_THAT(FindTensor(outputs, "x")->values<int64_t>(),
                  ElementsAre(1, 50'000, 1'250'025'000));
    });
  }
  callers.clear();
  EXPECT_GT(NativeTrips(program, Trips(50'000)), 0);
}

TEST_F(NativeTest, CodeIsNeverWritableAndGoesWithItsProgram) {
  const int64_t before = AnonymousBytes(" r-xp ");
  std::optional<Program> program = Load(sum_);
  EXPECT_GT(NativeTrips(*program, Trips(100'000)), 0);
  EXPECT_GT(AnonymousBytes(" r-xp "), before);
  EXPECT_EQ(AnonymousBytes(" rwxp "), 0);
  program.reset();
  EXPECT_EQ(AnonymousBytes(" r-xp "), before);
}

TEST_F(NativeTest, AProgramHasABoundedAmountOfCode) {
  using internal::native::CodeBudget;
  internal::native::SetEagerForTesting(true);
  // Each takes a page of code and one of constants.
  constexpr int kLoops = CodeBudget::kBytes / 8192 + 100;
  std::string text = "func @main(%x0: i64) -> (x: i64) {\n";
  for (int i = 0; i < kLoops; ++i) {
    absl::StrAppend(&text, "%x", i + 1, " = while true, %x", i,
                    " (%i, %x) {\n%y = add %x, 1\nyield false, %y\n}\n");
  }
  absl::StrAppend(&text, "return %x", kLoops, "\n}");
  const auto executable = internal::LoadText(text);
  const int64_t before = AnonymousBytes(" r-xp ");
  EXPECT_EQ(
      internal::Describe(internal::RunUnder({.threads = 1}, *executable,
                                            {internal::Value::Of<int64_t>(0)})),
      absl::StrCat(kLoops));
  EXPECT_EQ(AnonymousBytes(" r-xp ") - before, CodeBudget::kBytes / 2);
}

TEST_F(NativeTest, TheInterpreterRunsWhereTheSystemForbidsNewCode) {
  // PR_SET_MDWE, PR_GET_MDWE and PR_MDWE_REFUSE_EXEC_GAIN, from Linux 6.3 on.
  constexpr int kSet = 65;
  constexpr int kGet = 66;
  constexpr uint64_t kRefuseExecGain = 1;
  if (prctl(kGet, 0L, 0L, 0L, 0L) < 0)
    GTEST_SKIP() << "this kernel cannot forbid it";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    prctl(kSet, kRefuseExecGain, 0L, 0L, 0L);
    const int64_t trips = NativeTrips(Load(sum_), Trips(100'000));
    std::_Exit(trips == 0 && !HasFailure() ? 0 : 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

TEST_F(NativeTest, AReshapeToAShapeFromOutsideStillFails) {
  internal::native::SetEagerForTesting(true);
  const Program program = Load(R"(
    func @main(%shape: i64[0]) -> (x: f32) {
      %last = while true, 0.0 (%i, %x) {
        %pair = add %x, [1.0, 2.0]
        %y = reshape %pair, %shape
        yield false, %y
      }
      return %last
    })");
  EXPECT_THAT(Runtime()
                  .Run(program, {{"shape", *Tensor::Of<int64_t>({0}, {})}})
                  .status()
                  .message(),
              HasSubstr("cannot reshape"));
}

TEST_F(NativeTest, AnExplanationNamesTheObstacle) {
  const auto obstacle = [](const std::string& text) {
    const internal::Function main = Parse(text).functions[0];
    return std::string(
        internal::native::Explain(main, main.body.instructions[0]).message());
  };
  EXPECT_EQ(obstacle(sum_), "");
  EXPECT_EQ(obstacle(Loop("i64", "0", "%y = delay %x, 5")),
            "delay at t:4: it has no native form");
  EXPECT_THAT(obstacle(absl::StrReplaceAll(
                  Loop("f32[?]", "[1.0]", "%y = concat %x, [1.0]"),
                  {{"(%i, %x)", "(%i, %x: f32[?])"}})),
              HasSubstr("a shape changes"));
  EXPECT_THAT(obstacle(Loop("f32[5000]", "f32[5000] 1", "%y = tanh %x")),
              HasSubstr("too much"));
}

}  // namespace
}  // namespace mlrt
