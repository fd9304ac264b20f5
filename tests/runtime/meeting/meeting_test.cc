// Fibers that meet at large weights get what they would get alone.

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/notification.h"
#include "compiler/passes/pipeline.h"
#include "compiler/text/parser.h"
#include "kernels/builtin_ops.h"
#include "runtime/exec/admission.h"
#include "runtime/exec/execute.h"
#include "runtime/fiber/seeded_scheduler.h"
#include "tests/support/matchers.h"
#include "tests/support/schedules.h"

namespace mlrt::internal {
namespace {

using Outcome = absl::StatusOr<std::vector<Value>>;

// By this clock, every product is long enough to meet at.
constexpr int64_t kSlowTick = 10'000;

// Each step goes through every kind of product. A caller has its own rows,
// steps, seed and zero point, and fails or sleeps at a step of its own.
constexpr std::string_view kCell = R"(
const @f32 = f32[320,330] 0
const @f16 = f16[330,320] 0
const @nibbles = u8[320,160] 0
const @bytes = i8[320,320] 0
const @scales = f32[10,320] 0
const @bias = i32[320] 0

func @cell(%id: i64, %rows: i64, %steps: i64, %fails_at: i64, %sleeps_at: i64)
    -> f32[?,320] {
  %shape = mul %rows, [1, 0]
  %whole = add %shape, [0, 320]
  %drawn = random_uniform %whole, %id {node = 1}
  %start: f32[?,320] = reshape %drawn, [-1, 320]
  %zero = cast %id {to = i8}
  %last = while true, %start (%i, %x) {
    %a = matmul %x, @f32
    %a1 = tanh %a
    %b = matmul %a1, @f16
    %b1 = tanh %b
    %sleeps = equal %i, %sleeps_at
    %b2 = if %sleeps {
      %later = delay %b1, 300
      yield %later
    } else {
      yield %b1
    }
    %c = block_matmul %b2, @nibbles, @scales {depth = 320, bits = 4,
        block_size = 32, zero_point = 8}
    %c1 = tanh %c
    %d = block_matmul %c1, @nibbles, @scales {depth = 320, bits = 4,
        block_size = 32, zero_point = 8, round_rows = 1}
    %left = sub %fails_at, %i
    %ratio = div 1000000, %left
    %d1 = mul %d, 20.0
    %q = cast %d1 {to = i8}
    %e = integer_matmul %q, @bytes, %zero, i8 3, @bias
    %e1 = cast %e {to = f32}
    %gain = cast %ratio {to = f32}
    %e2 = add %e1, %gain
    %e3 = mul %e2, 1e-6
    %next = add %e3, %x
    %j = add %i, 1
    %more = less %j, %steps
    yield %more, %next
  }
  return %last
}
)";

constexpr std::string_view kOneCall = R"(
func @main(%id: i64, %rows: i64, %steps: i64, %fails_at: i64, %sleeps_at: i64)
    -> (y: f32[?,320]) {
  %y = call @cell(%id, %rows, %steps, %fails_at, %sleeps_at)
  return %y
}
)";

// Item i takes 1 to 5 steps.
constexpr std::string_view kRaggedMap = R"(
func @main(%n: i64, %fails_at: i64) -> (y: f32[*]) {
  %none: list<f32[?,320]> = list_new {dtype = f32}
  %all = pmap @item(%n, %none, %fails_at) {invariant_size = 1}
  %y = list_stack %all
  return %y
}

func @item(%in: future<list<f32[?,320]>>, %out: promise<list<f32[?,320]>>,
           %counter: i64, %i: i64, %fails_at: i64) {
  %k = mod %i, 5
  %steps = add %k, 1
  %y = call @cell(%i, 1, %steps, %fails_at, -1)
  %list = await %in
  %longer = list_push %list, %y
  set %out, %longer
}
)";

// A caller loops over one of two matrices.
constexpr std::string_view kTwoBranches = R"(
const @left = f32[320,320] 0
const @right = f32[320,320] 0

func @main(%side: i64, %steps: i64) -> (y: f32[1,320]) {
  %y = while true, f32[1,320] 0.5 (%i, %x) {
    %a = case %side {
      %l = matmul %x, @left
      yield %l
    } {
      %r = matmul %x, @right
      yield %r
    }
    %next = tanh %a
    %j = add %i, 1
    %more = less %j, %steps
    yield %more, %next
  }
  return %y
}
)";

void Scramble(const Value& weights, std::mt19937& random) {
  std::uniform_real_distribution<float> small(-0.1F, 0.1F);
  auto* const bytes = const_cast<uint8_t*>(weights.data<uint8_t>());
  if (weights.dtype() == DType::kF32) {
    for (int64_t i = 0; i < weights.num_elements(); ++i)
      reinterpret_cast<float*>(bytes)[i] = small(random);
    return;
  }
  // A half stays below 1/8, and an i32 below 2^30.
  const bool is_byte = SizeOf(weights.dtype()) == 1;
  std::array<uint8_t, 4099> pattern;
  for (uint8_t& byte : pattern) byte = random();
  for (size_t i = 0; i < weights.num_bytes(); ++i)
    bytes[i] =
        pattern[i % pattern.size()] & (is_byte || i % 2 == 0 ? 255 : 0xaf);
}

// Its large constants are random.
std::unique_ptr<const Executable> Load(std::string_view text, bool optimizes) {
  Module module = ParseModule(text, "test", BuiltinOps()).value();
  std::mt19937 random(1);
  for (const Function& function : module.functions) {
    for (const ValueInfo& value : function.values) {
      if (value.is_constant() && value.constant.num_elements() >= 320)
        Scramble(value.constant, random);
    }
  }
  PassContext context = {.module = module, .ops = BuiltinOps()};
  if (optimizes) CHECK_OK(Optimize(context, {}));
  return Executable::Load(std::move(module)).value();
}

std::string BitsOf(const Outcome& outcome) {
  if (!outcome.ok()) return outcome.status().ToString();
  const Value& y = outcome->front();
  return absl::StrCat(y.shape(), " ",
                      std::hash<std::string_view>()(
                          std::string_view(y.data<char>(), y.num_bytes())));
}

struct Caller {
  explicit Caller(const std::vector<int64_t>& numbers) {
    for (int64_t number : numbers) inputs.push_back(Value::Of(number));
    options.stats = &stats;
  }

  std::string Alone(const Executable& executable) const {
    return BitsOf(
        RunUnder({.threads = 1}, executable, inputs, {.seed = options.seed}));
  }
  void Start(const Executable& executable, Scheduler& scheduler) {
    internal::Start(executable, scheduler, inputs, options,
                    [this, &scheduler](Outcome result) {
                      outcome = std::move(result);
                      ended_at = scheduler.Now();
                      ended.Notify();
                    });
  }

  std::vector<Value> inputs;
  ExecuteOptions options;
  ExecuteStats stats;
  CancelSignal cancel;
  absl::StatusCode may_end_with = absl::StatusCode::kOk;
  Outcome outcome;
  int64_t ended_at = 0;
  absl::Notification ended;
};

// One program, and what a runtime keeps for its runs.
struct Crowd {
  Caller& Add(const std::vector<int64_t>& numbers) {
    Caller& caller = callers.emplace_back(numbers);
    caller.options.costs = &costs;
    return caller;
  }

  // Some fail by themselves, and some are stopped.
  void AddAtRandom(std::mt19937& random) {
    const auto below = [&](int bound) -> int64_t { return random() % bound; };
    Caller& caller =
        Add({below(100), below(4) == 0 ? 1 + below(17) : 1, 1 + below(4),
             below(6) == 0 ? below(4) : -1, below(4) == 0 ? below(4) : -1});
    caller.options.seed = random();
    if (const int64_t fault = below(8); fault == 0) {
      caller.options.timeout = absl::Microseconds(below(20'000));
      caller.may_end_with = absl::StatusCode::kDeadlineExceeded;
    } else if (fault == 1) {
      caller.options.max_memory = (64 << 10) + below(64 << 10);
      caller.may_end_with = absl::StatusCode::kResourceExhausted;
    } else if (fault == 2) {
      caller.options.cancel = &caller.cancel;
      caller.may_end_with = absl::StatusCode::kCancelled;
    }
  }

  void RunSeeded(uint64_t seed) {
    SeededScheduler scheduler(seed, kSlowTick);
    // Its timers cancel the others.
    const auto sleeper = LoadText(R"(
      func @main() -> (y: i64) {
        %y = delay 1, 3000
        return %y
      })");
    scheduler.Together([&] {
      for (Caller& caller : callers) caller.Start(executable, scheduler);
      Start(*sleeper, scheduler, {}, {}, [&](const Outcome&) { Cancel(); });
    });
    EXPECT_EQ(scheduler.fibers().num_live(), 0);
  }

  void Cancel() {
    for (Caller& caller : callers) caller.cancel.Cancel();
  }

  void ExpectWhatEachGetsAlone() {
    for (const Caller& caller : callers) {
      ASSERT_TRUE(caller.ended.HasBeenNotified());
      if (caller.outcome.ok() ||
          caller.outcome.status().code() != caller.may_end_with) {
        EXPECT_EQ(BitsOf(caller.outcome), caller.Alone(executable));
      }
    }
  }

  // For callers of kCell.
  int NumThatShared() const {
    return static_cast<int>(
        std::ranges::count_if(callers, [](const Caller& caller) {
          const int64_t products =
              caller.stats.weight_rows / caller.inputs[1].IntAt(0);
          return caller.stats.weight_passes <
                 static_cast<double>(products) - 0.01;
        }));
  }

  double RowsPerPass() const {
    double rows = 0;
    double passes = 0;
    for (const Caller& caller : callers) {
      rows += static_cast<double>(caller.stats.weight_rows);
      passes += caller.stats.weight_passes;
    }
    return passes == 0 ? 0 : rows / passes;
  }

  const Executable& executable;
  RunCosts costs;
  std::deque<Caller> callers;
};

const Executable& Cell(bool is_optimized) {
  static const auto* const kBoth =
      new std::array{Load(absl::StrCat(kCell, kOneCall), false),
                     Load(absl::StrCat(kCell, kOneCall), true)};
  return *(*kBoth)[is_optimized ? 1 : 0];
}

TEST(Meeting, EachCallerGetsItsOwnOutcomeUnderSeededSchedules) {
  int num_shared = 0;
  for (uint32_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Crowd crowd = {Cell(seed % 2 == 0)};
    for (uint32_t i = 2 + random() % 8; i > 0; --i) crowd.AddAtRandom(random);
    crowd.RunSeeded(seed);
    crowd.ExpectWhatEachGetsAlone();
    num_shared += crowd.NumThatShared();
  }
  EXPECT_GT(num_shared, 150);
}

TEST(Meeting, EachCallerGetsItsOwnOutcomeOnRealThreads) {
  // Large enough to be worth a meeting on any machine.
  const auto executable = Load(
      absl::StrReplaceAll(absl::StrCat(kCell, kOneCall), {{"330", "3300"}}),
      /*optimizes=*/true);
  int num_shared = 0;
  for (const int threads : {1, 2, 16}) {
    SCOPED_TRACE(threads);
    const auto scheduler = Schedule{.threads = threads}.MakeScheduler();
    MemoryPool memory(int64_t{1} << 30);
    Admission admission(threads, memory);
    std::mt19937 random(threads);
    Crowd crowd = {*executable};
    for (int i = 0; i < 32; ++i) crowd.AddAtRandom(random);
    {
      std::vector<std::jthread> blocking;
      for (Caller& caller : crowd.callers) {
        if (caller.may_end_with != absl::StatusCode::kDeadlineExceeded)
          caller.options.admission = &admission;
        if (random() % 2 == 0) {
          caller.Start(*executable, *scheduler);
          continue;
        }
        blocking.emplace_back([&] {
          caller.outcome =
              Execute(*executable, *scheduler, caller.inputs, caller.options);
          caller.ended.Notify();
        });
      }
      crowd.callers.front().ended.WaitForNotification();
      crowd.Cancel();
      for (Caller& caller : crowd.callers) caller.ended.WaitForNotification();
    }
    crowd.ExpectWhatEachGetsAlone();
    num_shared += crowd.NumThatShared();
  }
  EXPECT_GT(num_shared, 0);
}

TEST(Meeting, CallersFallIntoStepAndStayThere) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    Crowd crowd = {Cell(true)};
    for (int i = 0; i < 8; ++i) crowd.Add({i, 1, 30, -1, i});
    crowd.RunSeeded(seed);
    EXPECT_GT(crowd.RowsPerPass(), 4) << seed;
    EXPECT_GT(crowd.costs.meeting_place().useful_company(), 1);
  }
}

TEST(Meeting, ALoneCallerHasOneRowInEachPass) {
  Crowd crowd = {Cell(true)};
  crowd.Add({0, 1, 3, -1, -1});
  crowd.RunSeeded(1);
  EXPECT_EQ(crowd.RowsPerPass(), 1);
}

TEST(Meeting, WeightsThatAreQuickToReadAreLeftAlone) {
  const auto executable = Load(kTwoBranches, false);
  Crowd crowd = {*executable};
  SeededScheduler scheduler(1, /*tick_nanos=*/10);
  scheduler.Together([&] {
    for (int i = 0; i < 4; ++i)
      crowd.Add({0, 20}).Start(*executable, scheduler);
  });
  EXPECT_EQ(crowd.RowsPerPass(), 0);
  EXPECT_EQ(crowd.costs.meeting_place().useful_company(), 0);
}

TEST(Meeting, QuickWeightsAreMetAtIfManyOthersComeBetween) {
  const auto rows_per_pass = [](int layers) {
    std::string weights;
    std::string body;
    for (int i = 0; i < layers; ++i) {
      absl::StrAppend(&weights, "const @w", i, " = f32[320,320] ", i, "\n");
      absl::StrAppend(&body, "%x", i + 1, " = matmul %x", i, ", @w", i, "\n");
    }
    const auto executable = Load(absl::StrCat(weights, R"(
      func @main(%steps: i64) -> (y: f32[1,320]) {
        %y = while true, f32[1,320] 0.5 (%i, %x0) {)",
                                              body, R"(
          %more = less %i, %steps
          yield %more, %x)",
                                              layers, R"(
        }
        return %y
      })"),
                                 false);
    Crowd crowd = {*executable};
    SeededScheduler scheduler(1, /*tick_nanos=*/2'000);
    scheduler.Together([&] {
      for (int i = 0; i < 4; ++i) crowd.Add({8}).Start(*executable, scheduler);
    });
    crowd.ExpectWhatEachGetsAlone();
    return crowd.RowsPerPass();
  };
  EXPECT_EQ(rows_per_pass(4), 0);
  EXPECT_GT(rows_per_pass(12), 2);
}

TEST(Meeting, ALargerGroupAtOtherWeightsStarvesNobody) {
  const auto executable = Load(kTwoBranches, false);
  for (uint64_t seed = 0; seed < 6; ++seed) {
    Crowd crowd = {*executable};
    const Caller& lone = crowd.Add({1, 10});
    for (int i = 0; i < 3; ++i) crowd.Add({0, 100});
    crowd.RunSeeded(seed);
    crowd.ExpectWhatEachGetsAlone();
    EXPECT_LT(lone.ended_at, crowd.callers.back().ended_at / 2) << seed;
  }
}

TEST(Meeting, AGuestThatWaitsNoticesItsDeadline) {
  const auto executable = Load(kTwoBranches, false);
  for (uint64_t seed = 0; seed < 6; ++seed) {
    Crowd crowd = {*executable};
    Caller& endless = crowd.Add({1, INT64_MAX});
    endless.options.timeout = absl::Milliseconds(10);
    for (int i = 0; i < 3; ++i) crowd.Add({0, 100});
    crowd.RunSeeded(seed);
    EXPECT_THAT(endless.outcome, FailsWith("deadline"));
    EXPECT_LT(endless.ended_at, 13'000'000) << seed;
  }
}

TEST(Meeting, AFiberGoesOnOnceItsCompanyHasLeft) {
  // Two fibers of one run are no company, and the second never ends by itself.
  const auto executable = Load(R"(
    const @first = f32[320,320] 0
    const @second = f32[320,320] 0
    func @fails(%steps: i64) -> i64 {
      %x, %q = while true, f32[1,320] 0.5, 0 (%i, %x, %_) {
        %next = matmul %x, @first
        %left = sub %steps, %i
        %ratio = div 1, %left
        yield true, %next, %ratio
      }
      return %q
    }
    func @loops(%steps: i64) -> f32[1,320] {
      %y = while true, f32[1,320] 0.5 (%i, %x) {
        %next = matmul %x, @second
        %more = less %i, %steps
        yield %more, %next
      }
      return %y
    }
    func @main(%fails_at: i64, %steps: i64) -> (y: f32[1,320]) {
      %f = async @fails(%fails_at)
      %g = async @loops(%steps)
      await %f
      %y = await %g
      return %y
    })",
                               false);
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Crowd crowd = {*executable};
    Caller& caller = crowd.Add({60, INT64_MAX});
    caller.options.timeout = absl::Seconds(1);
    crowd.Add({static_cast<int64_t>(5 + seed), 0});
    crowd.RunSeeded(seed);
    EXPECT_THAT(caller.outcome, FailsWith("by zero")) << seed;
  }
}

TEST(Meeting, AWideMatrixIsTakenInBands) {
  const auto executable = Load(R"(
    const @w = u8[64,140001] 0
    const @scales = f32[2,280002] 0
    func @main(%id: i64) -> (y: f32[1,280002]) {
      %x = random_uniform [1, 64], %id {node = 1}
      %y = block_matmul %x, @w, @scales {depth = 64, bits = 4, block_size = 32}
      return %y
    })",
                               false);
  double most_rows = 0;
  for (uint64_t seed = 0; seed < 3; ++seed) {
    Crowd crowd = {*executable};
    for (int i = 0; i < 3; ++i) crowd.Add({i});
    crowd.RunSeeded(seed);
    most_rows = std::max(most_rows, crowd.RowsPerPass());
    crowd.ExpectWhatEachGetsAlone();
  }
  EXPECT_GT(most_rows, 1.2);
}

TEST(Meeting, TheIterationsOfARaggedMapMeet) {
  const auto executable = Load(absl::StrCat(kCell, kRaggedMap), true);
  double most_rows = 0;
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Crowd crowd = {*executable};
    crowd.Add({24, seed % 3 == 0 ? 3 : -1});
    crowd.RunSeeded(seed);
    most_rows = std::max(most_rows, crowd.RowsPerPass());
    crowd.ExpectWhatEachGetsAlone();
  }
  EXPECT_GT(most_rows, 3);
}

}  // namespace
}  // namespace mlrt::internal
