// The simulation's own rules, and then the real scheduler and loops on many
// virtual threads. Only `work` takes time here, so no result depends on the
// machine.

#include "runtime/simulation/simulation.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "runtime/base/sharing.h"
#include "runtime/base/thread_slot.h"
#include "runtime/fiber/arena_scheduler.h"
#include "runtime/fiber/simulator.h"
#include "runtime/op/kernel.h"
#include "tests/support/matchers.h"
#include "tests/support/schedules.h"

namespace mlrt::internal {
namespace {

constexpr int64_t kMicro = 1'000;
constexpr int64_t kMilli = 1'000'000;
constexpr SharingCosts kCosts;

// How long `threads` threads take, which start together and each call `work`.
int64_t NanosTogether(int threads,
                      const std::function<void(Simulation&, int)>& work) {
  Simulation simulation({.wake_call = 0, .wake_up = 0},
                        Simulation::Work::kSpentOnly);
  int64_t end = 0;
  simulation.Run([&] {
    for (int i = 0; i < threads; ++i) {
      simulation.enqueue()([&, i] {
        work(simulation, i);
        end = std::max(end, simulation.Now());
      });
    }
  });
  return end;
}

TEST(SimulationTest, ThreadsQueueForALineThatTheyAllWrite) {
  struct alignas(kAlignment) Counter {
    Atomic<int> count = 0;
  };
  const auto nanos = [](bool is_shared) {
    std::array<Counter, 8> counters;
    return NanosTogether(8, [&](Simulation& simulation, int thread) {
      for (int i = 0; i < 100; ++i) {
        simulation.Spend(200);
        CatchUp();
        counters[is_shared ? 0 : thread].count.fetch_add(1);
      }
    });
  };
  EXPECT_NEAR(nanos(false), 100 * 200, 200);
  EXPECT_NEAR(nanos(true), 8 * 100 * kCosts.line, 1000);
}

TEST(SimulationTest, ALockAdmitsOneThreadAtATime) {
  Mutex mutex;
  const int64_t nanos = NanosTogether(4, [&](Simulation& simulation, int) {
    const MutexLock lock(mutex);
    simulation.Spend(10 * kMicro);
  });
  EXPECT_EQ(nanos, 4 * (10 * kMicro) + 3 * kCosts.lock);
}

TEST(SimulationTest, AThreadThatIsAheadHoldsUpNoEarlierOne) {
  Mutex mutex;
  int64_t second_ended_at = 0;
  NanosTogether(2, [&](Simulation& simulation, int thread) {
    if (thread == 0) simulation.Spend(kMilli);
    const MutexLock lock(mutex);
    second_ended_at = simulation.Now();
  });
  EXPECT_LT(second_ended_at, kMicro);
}

TEST(SimulationTest, EachThreadKeepsWhatFitsItsOwnCache) {
  // The threads take turns to scan constants of their own. Each one's first
  // scan is quick, and its second seems slow.
  const auto nanos = [](int threads, double share_of_cache) {
    const std::vector<std::byte> zeros(
        static_cast<size_t>(share_of_cache * kCosts.own_cache_bytes));
    const std::vector<std::vector<std::byte>> constants(threads, zeros);
    return NanosTogether(threads, [&](Simulation& simulation, int thread) {
      simulation.Spend(10 * thread);
      for (const int64_t spent : {10 * kMicro, 30 * kMicro}) {
        CatchUp();
        SharingModel::Current()->Scan(constants[thread], /*kind=*/0,
                                      [&] { simulation.Spend(spent); });
      }
    });
  };
  EXPECT_NEAR(nanos(3, 0.75), 20 * kMicro, kMicro);
  // Here the others are not to blame.
  EXPECT_NEAR(nanos(3, 0.25), 40 * kMicro, kMicro);
  EXPECT_NEAR(nanos(3, 1.25), 40 * kMicro, kMicro);
  EXPECT_NEAR(nanos(1, 0.75), 40 * kMicro, kMicro);
}

// The real scheduler on virtual threads, and an op that spends their time.
class Machine {
 public:
  explicit Machine(int threads)
      : scheduler_(NewArenaScheduler(threads, simulation.enqueue())) {
    AddBuiltinOps(ops_);
    const auto scalar = [](RuleContext& context) {
      context.result() = Type::Scalar(DType::kI64);
      return absl::OkStatus();
    };
    // `work %x, %nanos, MEAN_NANOS, TILES` gives %x.
    ops_.Add({
        .name = "work",
        .operands = {"x", "nanos", "mean_nanos", "tiles"},
        .types = scalar,
        .shapes = scalar,
        .prepare =
            [](PrepareContext& context) {
              return context.Bind([](KernelCall& call) {
                const int64_t tiles = *call.in<int64_t>(3);
                *call.out<int64_t>() = *call.in<int64_t>(0);
                return call.host().ParallelFor(tiles, [&](int64_t) {
                  current_->simulation.Spend(*call.in<int64_t>(1) / tiles);
                  current_->slots_at_work.insert(ThisThreadSlot());
                });
              });
            },
        .cost =
            [](const RuleContext& context) {
              return static_cast<double>(context.constant(2)->IntAt(0));
            },
    });
  }

  std::unique_ptr<const Executable> Load(std::string_view text) const {
    return LoadText(text, &ops_);
  }

  // For a virtual thread. Returns the nanoseconds that the run took.
  int64_t Call(const Executable& program, int64_t n,
               const ExecuteOptions& options = {}) {
    current_ = this;
    const int64_t began = simulation.Now();
    outcome = Describe(Execute(program, *scheduler_, {Value::Of(n)}, options));
    return simulation.Now() - began;
  }

  // All its other threads are asleep at first.
  int64_t Run(std::string_view text, int64_t n,
              const ExecuteOptions& options = {}) {
    const auto program = Load(text);
    int64_t nanos = 0;
    simulation.Run([&] { nanos = Call(*program, n, options); });
    EXPECT_EQ(scheduler_->fibers().num_live(), 0);
    return nanos;
  }

  Simulation simulation{kCosts, Simulation::Work::kSpentOnly};
  std::string outcome;
  std::set<size_t> slots_at_work;

 private:
  static inline Machine* current_ = nullptr;

  OpRegistry ops_;
  const std::shared_ptr<Scheduler> scheduler_;
};

// The sum of the %y that `body` makes of each %i, each weighed by its place.
std::string Map(std::string_view body, std::string_view more = "") {
  return absl::StrCat(R"(
    func @main(%n: i64) -> (sum: i64) {
      %empty = list_new {dtype = i64}
      %all = pmap @item(%n, %empty)
      %ys = list_stack %all {empty_shape = []}
      %places = range 0, %n, 1
      %weighed = mul %ys, %places
      %sum = reduce_sum %weighed
      return %sum
    }
    func @item(%in: future<list<i64>>, %out: promise<list<i64>>, %counter: i64, %i: i64) {
      )",
                      body, R"(
      %list = await %in
      %longer = list_push %list, %y
      set %out, %longer
    })",
                      more);
}

std::string EvenMap(int64_t nanos) {
  return Map(absl::Substitute("%y = work %i, $0, $0, 1", nanos));
}

std::string SumOfSquares(int64_t n) {
  return absl::StrCat((n - 1) * n * (2 * n - 1) / 6);
}

// Each stage adds the one before it to its own last value.
std::string Pipeline(int stages, int64_t nanos) {
  std::string results;
  std::string starts;
  std::string parameters;
  std::string body;
  for (int stage = 1; stage <= stages; ++stage) {
    absl::SubstituteAndAppend(&results, ", %last$0", stage);
    absl::StrAppend(&starts, ", 0");
    absl::SubstituteAndAppend(
        &parameters, ", %in$0: future<i64>, %out$0: promise<i64>", stage);
    absl::SubstituteAndAppend(&body, R"(
      %state$0 = await %in$0
      %sum$0 = add %state$0, %y$1
      %small$0 = mod %sum$0, 1000003
      %y$0 = work %small$0, $2, $2, 1
      set %out$0, %y$0)",
                              stage, stage - 1, nanos);
  }
  return absl::Substitute(R"(
    func @main(%n: i64) -> (y: i64) {
      %count$0 = async_while @step(true, 0$1, %n) {invariant_size = 1}
      %y = await %last$4
      return %y
    }
    func @step(%more: promise<bool>, %i_in: future<i64>, %i_out: promise<i64>$2, %n: i64) {
      %y0 = await %i_in
      %next = add %y0, 1
      set %i_out, %next
      %go = less %next, %n
      set %more, %go
      $3
    })",
                          results, starts, parameters, body, stages);
}

// A serial loop around one kernel.
std::string Kernels(int64_t nanos, int64_t tiles) {
  return absl::Substitute(R"(
    func @main(%n: i64) {
      while true (%i) {
        %y = work %i, $0, $0, $1
        %next = add %y, 1
        %more = less %next, %n
        yield %more
      }
    })",
                          nanos, tiles);
}

void ExpectToScale(std::string_view text, int64_t n) {
  Machine one(1);
  const int64_t serial_nanos = one.Run(text, n);
  EXPECT_THAT(one.outcome, testing::Not(testing::HasSubstr("error")));
  for (const auto& [threads, least] : {std::pair(16, 0.85), {64, 0.7}}) {
    Machine many(threads);
    const double share =
        static_cast<double>(serial_nanos) / threads / many.Run(text, n);
    EXPECT_GE(share, least) << threads;
    EXPECT_LE(share, 1) << threads;
    EXPECT_EQ(many.outcome, one.outcome);
  }
}

TEST(ScalingTest, AMapOfEqualItems) {
  ExpectToScale(EvenMap(100 * kMicro), 2048);
}

TEST(ScalingTest, AMapOfRaggedItems) {
  ExpectToScale(Map(R"(
      %mixed = mul %i, 7919
      %size = mod %mixed, 15
      %square = mul %size, %size
      %nanos = mul %square, 200
      %y = work %i, %nanos, 14000, 1)"),
                16384);
}

TEST(ScalingTest, AMapWhoseItemsAreClaimedSingly) {
  ExpectToScale(R"(
    func @main(%n: i64) -> (sum: i64) {
      %sum = pmap @item(%n, 0)
      return %sum
    }
    func @item(%in: future<i64>, %out: promise<i64>, %counter: i64, %i: i64) {
      %y = work %i, 200000, 200000, 1
      %sum = await %in
      %next = add %sum, %y
      set %out, %next
    })",
                2048);
}

TEST(ScalingTest, ADeepPipeline) {
  ExpectToScale(Pipeline(80, 40 * kMicro), 400);
}

TEST(ScalingTest, ALargeKernel) {
  ExpectToScale(Kernels(200 * kMilli, 512), 1);
}

TEST(ScalingTest, AKernelOfShortTiles) {
  ExpectToScale(Kernels(160 * kMilli, 40'000), 1);
}

TEST(ScalingTest, ThreadsDoNotStartOneAfterAnother) {
  Machine machine(64);
  const int64_t nanos = machine.Run(EvenMap(10 * kMilli), 64);
  EXPECT_EQ(machine.outcome, SumOfSquares(64));
  EXPECT_LT(nanos, 10 * kMilli + 8 * kCosts.wake_up);
}

TEST(ScalingTest, AShortKernelGetsTheHelpersThatPay) {
  Machine machine(64);
  machine.Run(Kernels(28 * kMicro, 56), 200);
  EXPECT_THAT(machine.slots_at_work.size(),
              testing::AllOf(testing::Gt(8), testing::Lt(64)));
}

// The helper ends its last tile a moment after the kernel's own thread does.
TEST(ScalingTest, TheHelperOfALongKernelIsThereForTheShortOnesAfterIt) {
  std::string kernels = "%y0 = work %i, 40000, 40000, 8\n";
  for (int i = 1; i <= 8; ++i)
    absl::SubstituteAndAppend(&kernels, "%y$0 = work %y$1, 10000, 10000, 8\n",
                              i, i - 1);
  const std::string text = absl::Substitute(R"(
    func @main(%n: i64) {
      while true (%i) {
        $0
        %more = less %y8, %n
        yield %more
      }
    })",
                                            kernels);
  EXPECT_LT(Machine(2).Run(text, 200), 0.6 * Machine(1).Run(text, 200));
}

// Its body takes a frame and memory, and collects.
TEST(SharingTest, ASteadyChunkTakesNoLockThatOtherThreadsTake) {
  const std::string text = Map("%y = call @slowly(%i)", R"(
    func @slowly(%i: i64) -> i64 {
      %many = expand %i, [2000]
      %most = reduce_max %many {keep_dims = 0}
      %y = work %most, 50000, 50000, 1
      return %y
    })");
  for (const int threads : {2, 16}) {
    const auto locks_shared = [&](int64_t chunks) {
      Machine machine(threads);
      machine.Run(text, chunks);
      EXPECT_EQ(machine.outcome, SumOfSquares(chunks));
      return machine.simulation.counts().locks_shared;
    };
    // The start and the end take some, which vary a little.
    EXPECT_LE(locks_shared(4000), locks_shared(400) + 4 * threads) << threads;
  }
}

TEST(SharingTest, AnIdleMachineWakesNoThreadForATrickleOfShortRuns) {
  Machine machine(64);
  const auto program = machine.Load(Kernels(10 * kMicro, 8));
  machine.simulation.Run([&] {
    for (int i = 0; i < 20; ++i) {
      machine.simulation.Spend(kMilli);
      machine.Call(*program, 5);
    }
  });
  EXPECT_EQ(machine.simulation.counts().wake_ups, 0);
}

TEST(FairnessTest, AShortRunPassesTheManyFibersOfAnother) {
  for (const int threads : {2, 16}) {
    Machine machine(threads);
    const auto crowd = machine.Load(Pipeline(100, 500 * kMicro));
    const auto brief = machine.Load(Kernels(100 * kMicro, 1));
    int64_t crowd_nanos = 0;
    int64_t brief_nanos = 0;
    machine.simulation.Run([&] {
      machine.simulation.enqueue()(
          [&] { crowd_nanos = machine.Call(*crowd, 100, {.window = 100}); });
      machine.simulation.Spend(100 * kMilli);
      CatchUp();
      brief_nanos = machine.Call(*brief, 50);
    });
    // Its 5 ms of work take turns with one fiber of the other, not with all.
    EXPECT_GT(crowd_nanos, 200 * kMilli);
    EXPECT_LT(brief_nanos, 20 * kMilli) << threads;
  }
}

TEST(LimitsTest, FailuresAndDeadlinesStopAllThreads) {
  Machine machine(64);
  machine.Run(Map(R"(
      %late = work %i, 20000, 20000, 1
      %capped = min %late, 3000
      %gap = sub 3000, %capped
      %y = div 1, %gap)"),
              1'000'000);
  EXPECT_THAT(machine.outcome, testing::HasSubstr("iteration 3000"));
  const int64_t nanos = machine.Run(Pipeline(80, 40 * kMicro), 1'000'000,
                                    {.timeout = absl::Milliseconds(5)});
  EXPECT_THAT(machine.outcome, testing::HasSubstr("deadline"));
  EXPECT_LT(nanos, 6 * kMilli);
}

}  // namespace
}  // namespace mlrt::internal
