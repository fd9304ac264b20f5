// Runs that end with a callback.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "api/tbb_arena.h"
#include "tbb/task_arena.h"
#include "tests/api/programs.h"

namespace mlrt {
namespace {

using ::testing::ElementsAre;
using Outcome = absl::StatusOr<Values>;

// Counts to n, or for ever if n is negative, and then waits.
constexpr std::string_view kCount = R"(
  var @log: i64 = 0
  func @main(%n: i64, %wait: i64) -> (count: i64, log: i64) {
    %go = not_equal 0, %n
    %counted = while %go, 0 (%i, %x) {
      %next = add %x, 1
      %more = not_equal %next, %n
      yield %more, %next
    }
    %count = delay %counted, %wait
    %old = read @log
    %shifted = mul %old, 10
    %log = add %shifted, %count
    assign @log(%log)
    return %count, %log
  })";
constexpr int64_t kAnHour = 3'600'000'000;

Values Inputs(int64_t n, int64_t wait = 0) {
  return {{"n", Int(n)}, {"wait", Int(wait)}};
}

// `start` takes a RunCallback.
template <typename Start>
std::future<Outcome> Later(Start start) {
  auto promise = std::make_shared<std::promise<Outcome>>();
  std::future<Outcome> future = promise->get_future();
  start([promise](Outcome outcome) { promise->set_value(std::move(outcome)); });
  return future;
}

std::future<Outcome> Start(const Runtime& runtime, const Values& inputs,
                           const RunOptions& options = {}) {
  return Later([&](RunCallback done) {
    runtime.Start(MustAssemble(kCount, false), inputs, options,
                  std::move(done));
  });
}

std::future<Outcome> Start(Session& session, const Values& inputs,
                           const RunOptions& options = {}) {
  return Later([&](RunCallback done) {
    session.Start(inputs, options, std::move(done));
  });
}

TEST(OverloadTest, ARunPastTheLimitOnFibersIsUnavailable) {
  if (std::getenv("MLRT_SANITIZER") != nullptr)
    GTEST_SKIP() << "the process has fewer fibers than that";
  const Runtime runtime({.threads = 1});
  const Program program = MustAssemble(kCount);
  const Cancellation cancellation;
  std::vector<std::future<Outcome>> waiting(14'336);
  for (std::future<Outcome>& outcome : waiting) {
    outcome = Later([&](RunCallback done) {
      runtime.Start(program, Inputs(0, kAnHour), {.cancellation = cancellation},
                    std::move(done));
    });
  }
  EXPECT_EQ(runtime.Run(program, Inputs(1)).status().code(),
            absl::StatusCode::kUnavailable);
  cancellation.Cancel();
  for (std::future<Outcome>& outcome : waiting)
    EXPECT_THAT(outcome.get(), FailsWith("cancelled"));
  EXPECT_OK(runtime.Run(program, Inputs(1)));
}

class StartTest : public testing::TestWithParam<int> {
 protected:
  const Runtime runtime_{{.threads = GetParam()}};
};
INSTANTIATE_TEST_SUITE_P(Threads, StartTest, testing::Values(1, 2, 8));

TEST_P(StartTest, GivesEachRunItsOwnOutputs) {
  std::vector<std::future<Outcome>> runs(200);
  for (int n = 0; n < 200; ++n)
    runs[n] = Start(runtime_, Inputs(n * 50L, n % 3 * 100L));
  for (int n = 0; n < 200; ++n)
    EXPECT_THAT(Read(runs[n].get(), "count"), ElementsAre(n * 50));
}

TEST_P(StartTest, ReportsBadInputsThroughTheCallback) {
  EXPECT_THAT(Start(runtime_, {{"n", Int(1)}}).get(),
              FailsWith("'wait' is missing"));
}

TEST_P(StartTest, StopsLoopsAndWaits) {
  for (const Values& inputs : {Inputs(-1), Inputs(1, kAnHour)}) {
    EXPECT_TRUE(absl::IsDeadlineExceeded(
        Start(runtime_, inputs, {.timeout = absl::Milliseconds(5)})
            .get()
            .status()));
    const Cancellation cancellation;
    std::future<Outcome> run =
        Start(runtime_, inputs, {.cancellation = cancellation});
    cancellation.Cancel();
    EXPECT_TRUE(absl::IsCancelled(run.get().status()));
  }
}

TEST_P(StartTest, StartedAndBlockingRunsDoNotStarveEachOther) {
  const Program program = MustAssemble(kCount, false);
  const Cancellation end;
  std::vector<std::future<Outcome>> endless;
  for (int i = 0; i < GetParam(); ++i) {
    endless.push_back(Start(runtime_, Inputs(-1), {.cancellation = end}));
    endless.push_back(std::async(std::launch::async, [&] {
      return runtime_.Run(program, Inputs(-1), {.cancellation = end});
    }));
  }
  for (int n = 1; n < 4; ++n) {
    EXPECT_THAT(Read(Start(runtime_, Inputs(n)).get(), "count"),
                ElementsAre(n));
    EXPECT_THAT(Read(runtime_.Run(program, Inputs(n)), "count"),
                ElementsAre(n));
  }
  end.Cancel();
  for (auto& run : endless) EXPECT_TRUE(absl::IsCancelled(run.get().status()));
}

TEST_P(StartTest, ASessionsRunsKeepTheirOrderAndCanLeaveTheQueue) {
  std::optional<Session> session(std::in_place, runtime_, MustAssemble(kCount));
  const Cancellation first;
  auto blocked = Start(*session, Inputs(9, kAnHour), {.cancellation = first});
  auto one = Start(*session, Inputs(1, 2000));
  auto expired = Start(*session, Inputs(8), {.timeout = absl::Milliseconds(2)});
  auto two = Start(*session, Inputs(2, 1000));
  auto three = Start(*session, Inputs(3));
  EXPECT_TRUE(absl::IsDeadlineExceeded(expired.get().status()));
  session.reset();
  first.Cancel();
  EXPECT_TRUE(absl::IsCancelled(blocked.get().status()));
  EXPECT_THAT(Read(one.get(), "log"), ElementsAre(1));
  EXPECT_THAT(Read(two.get(), "log"), ElementsAre(12));
  EXPECT_THAT(Read(three.get(), "log"), ElementsAre(123));
}

TEST(StartedRunTest, OutlivesItsRuntime) {
  for (int round = 0; round < 50; ++round) {
    std::future<Outcome> run = Start(Runtime(), Inputs(7, round * 20L));
    EXPECT_THAT(Read(run.get(), "count"), ElementsAre(7));
  }
}

TEST(StartedRunTest, DoesNoWorkOnceItsDeadlineHasPassed) {
  // Many times, as each run races the thread that fires its timer.
  Session session(Runtime(), MustAssemble(kCount, false));
  for (int i = 0; i < 2000; ++i) {
    ASSERT_TRUE(absl::IsDeadlineExceeded(
        Start(session, Inputs(1), {.timeout = absl::ZeroDuration()})
            .get()
            .status()));
  }
}

TEST(StartedRunTest, CountsIterations) {
  RunStats stats;
  EXPECT_OK(Start(Runtime(), Inputs(123), {.stats = &stats}).get());
  EXPECT_EQ(stats.iterations, 123);
  EXPECT_GT(stats.peak_memory, 0);
}

TEST(StartedRunTest, NeverCallsBackInsideStart) {
  const auto thread_of = [](const Values& inputs, const RunOptions& options) {
    std::promise<std::thread::id> thread;
    Runtime().Start(MustAssemble(kCount), inputs, options,
                    [&](const Outcome& outcome) {
                      EXPECT_FALSE(outcome.ok());
                      thread.set_value(std::this_thread::get_id());
                    });
    return thread.get_future().get();
  };
  EXPECT_NE(thread_of({}, {}), std::this_thread::get_id());
  EXPECT_NE(thread_of(Inputs(1), {.max_memory = 0}),
            std::this_thread::get_id());
}

TEST(StartedRunTest, ASessionReportsInOrder) {
  Session session(Runtime({.threads = 4}), MustAssemble(kCount));
  std::vector<int> reported;
  for (int i = 0; i < 300; ++i)
    session.Start(Inputs(0), {},
                  [&reported, i](const Outcome&) { reported.push_back(i); });
  EXPECT_OK(session.Run(Inputs(0)));
  EXPECT_EQ(reported.size(), 300);
  EXPECT_TRUE(std::ranges::is_sorted(reported));
}

TEST(HostArenaTest, ARunEndsEvenIfTheHostsThreadsAreAllTaken) {
  std::atomic<int> num_tasks = 0;
  const Runtime runtime(
      {.threads = 2,
       .enqueue = [&](const std::function<void()>&) { ++num_tasks; }});
  std::future<Outcome> started = Start(runtime, Inputs(3));
  EXPECT_THAT(Read(runtime.Run(MustAssemble(kCount), Inputs(4)), "count"),
              ElementsAre(4));
  EXPECT_THAT(Read(started.get(), "count"), ElementsAre(3));
  EXPECT_GT(num_tasks, 0);
}

#ifndef __SANITIZE_THREAD__  // It cannot see into oneTBB.
TEST(HostArenaTest, RunsOnTheHostsThreads) {
  tbb::task_arena arena(3);
  const Runtime runtime = RuntimeOn(arena);
  EXPECT_EQ(runtime.threads(), 3);
  // On a loaded machine, the runtime's own thread may get there first.
  bool was_in_arena = false;
  for (int round = 0; round < 1000 && !was_in_arena; ++round) {
    std::promise<bool> is_in_arena;
    runtime.Start(
        MustAssemble(kCount), Inputs(5, 100), {}, [&](const Outcome& outcome) {
          EXPECT_THAT(Read(outcome, "count"), ElementsAre(5));
          is_in_arena.set_value(tbb::this_task_arena::current_thread_index() >=
                                    0 &&
                                tbb::this_task_arena::max_concurrency() == 3);
        });
    was_in_arena = is_in_arena.get_future().get();
  }
  EXPECT_TRUE(was_in_arena);
}
#endif

}  // namespace
}  // namespace mlrt
