// Events, futures, fibers, timers and tiles, with no interpreter above them.

#include "runtime/fiber/fiber.h"

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/notification.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/fiber/arena_scheduler.h"
#include "runtime/fiber/future.h"
#include "runtime/fiber/seeded_scheduler.h"

namespace mlrt::internal {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

struct CountingWaiter : Waiter {
  CountingWaiter()
      : Waiter([](Waiter* self) {
          ++static_cast<CountingWaiter*>(self)->times_told;
        }) {}

  int times_told = 0;
};

class Budget {
 public:
  explicit Budget(int64_t limit = INT32_MAX)
      : budget_(MemoryBudget::Open(limit)) {}
  Budget(const Budget&) = delete;
  ~Budget() { budget_->Close(); }

  MemoryBudget* get() const { return budget_; }

 private:
  MemoryBudget* budget_;
};

// Functions to run as the fibers of one group.
class Tasks {
 public:
  using Function = std::function<void(Fiber&)>;

  explicit Tasks(Scheduler& scheduler, int64_t limit = INT32_MAX)
      : budget(limit), group(scheduler, budget.get()) {}

  absl::StatusOr<Fiber*> TryNew(Function function) {
    return group.NewFiber(tasks_.emplace_back(std::move(function)));
  }
  Fiber& New(Function function) { return *TryNew(std::move(function)).value(); }

  Budget budget;
  FiberGroup group;

 private:
  struct FunctionTask final : Task {
    explicit FunctionTask(Function function) : function(std::move(function)) {}
    void RunOn(Fiber& fiber) override { function(fiber); }

    Function function;
  };

  std::deque<FunctionTask> tasks_;
};

void OnEachScheduler(absl::FunctionRef<void(Scheduler&)> check) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SeededScheduler scheduler(seed);
    check(scheduler);
    EXPECT_EQ(scheduler.fibers().num_live(), 0);
  }
  for (const int threads : {1, 2, 8}) check(*NewArenaScheduler(threads));
}

TEST(EventTest, TellsEachWaiterOnceUnlessItLeft) {
  Event event;
  CountingWaiter waiters[4];
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(event.AddWaiter(&waiters[i]));
  event.RemoveWaiter(&waiters[1]);
  EXPECT_TRUE(event.Set());
  EXPECT_FALSE(event.AddWaiter(&waiters[3]));
  EXPECT_FALSE(event.Abandon());
  for (int i = 0; i < 4; ++i) EXPECT_EQ(waiters[i].times_told, 1 - i % 2) << i;
}

TEST(EventTest, AWaiterThatRacesTheSetterIsToldOrRefused) {
  for (int round = 0; round < 200; ++round) {
    Event event;
    CountingWaiter waiter;
    std::thread setter([&] { event.Set(); });
    const bool was_kept = event.AddWaiter(&waiter);
    setter.join();
    ASSERT_EQ(waiter.times_told, was_kept ? 1 : 0);
  }
}

TEST(FutureTest, ItsValueGoesWithWhicheverEndIsLast) {
  const Budget budget;
  for (const bool is_dropped_first : {false, true}) {
    auto* state = new FutureState;
    Value future = state->AsFuture();
    if (is_dropped_first) future = Value();
    state->Set(Value::Allocate(DType::kF32, {100}, budget.get()).value());
    EXPECT_EQ(budget.get()->used() == 0, is_dropped_first);
    future = Value();
    EXPECT_EQ(budget.get()->used(), 0);
  }
}

TEST(FutureTest, PoisonWakesItsWaiters) {
  auto* state = new FutureState;
  const Value future = state->AsFuture();
  CountingWaiter waiter;
  ASSERT_TRUE(state->ready.AddWaiter(&waiter));
  state->Poison();
  EXPECT_EQ(waiter.times_told, 1);
  EXPECT_TRUE(FutureState::Of(future)->is_poisoned);
}

TEST(FiberTest, EventsOrderFibersUnderEverySchedule) {
  OnEachScheduler([](Scheduler& scheduler) {
    Tasks tasks(scheduler);
    Event turns[6];
    std::vector<int> order;
    scheduler.Drive(tasks.New([&](Fiber&) {
      for (int i = 4; i >= 0; --i) {
        scheduler.MakeReady(tasks.New([&, i](Fiber& fiber) {
          fiber.Yield();
          fiber.Wait(turns[i]);
          order.push_back(i);
          turns[i + 1].Set();
        }));
      }
      turns[0].Set();
    }));
    EXPECT_THAT(order, ElementsAre(0, 1, 2, 3, 4));
    EXPECT_EQ(tasks.budget.get()->used(), 0);
  });
}

TEST(FiberTest, AStarterGoesOnOnceItsChildWaits) {
  OnEachScheduler([](Scheduler& scheduler) {
    Tasks tasks(scheduler);
    Event event;
    std::string log;
    scheduler.Drive(tasks.New([&](Fiber& starter) {
      starter.RunInline(tasks.New([&](Fiber& child) {
        log += 'a';
        child.Wait(event);
        log += 'c';
      }));
      log += 'b';
      event.Set();
    }));
    EXPECT_EQ(log, "abc");
  });
}

TEST(FiberTest, AGroupIsQuietWhenItsFibersWaitForEachOther) {
  OnEachScheduler([](Scheduler& scheduler) {
    Tasks tasks(scheduler);
    Event never;
    bool has_ended = false;
    Fiber& fiber = tasks.New([&](Fiber& self) {
      self.Wait(never);
      has_ended = true;
    });
    scheduler.Drive(fiber);
    ASSERT_FALSE(has_ended);
    fiber.Interrupt();
    scheduler.Drive(fiber);
    EXPECT_TRUE(has_ended);
  });
}

TEST(FiberTest, StacksAreChargedToTheBudget) {
  SeededScheduler scheduler(0);
  Tasks tasks(scheduler, Fiber::kChargedStackBytes);
  scheduler.Drive(tasks.New([&](Fiber&) {
    EXPECT_TRUE(
        absl::IsResourceExhausted(tasks.TryNew([](Fiber&) {}).status()));
  }));
}

TEST(TimerTest, TimersFireInTheOrderOfTheirTimesAndNeverEarly) {
  OnEachScheduler([](Scheduler& scheduler) {
    Tasks tasks(scheduler);
    Event last;
    std::vector<int> order;
    scheduler.Drive(tasks.New([&](Fiber& fiber) {
      const int64_t start = scheduler.Now();
      ++tasks.group.num_waiting_outside;
      for (const int millis : {2, 1, 3}) {
        const int64_t when = start + millis * int64_t{1'000'000};
        tasks.group.AddTimer(when, [&, millis, when] {
          EXPECT_GE(scheduler.Now(), when);
          order.push_back(millis);
          if (order.size() == 3) last.Set();
        });
      }
      fiber.Wait(last);
      --tasks.group.num_waiting_outside;
    }));
    EXPECT_THAT(order, ElementsAre(1, 2, 3));
  });
}

TEST(SchedulerTest, LaunchRunsAGroupOnOtherThreads) {
  const std::shared_ptr<Scheduler> scheduler = NewArenaScheduler(1);
  Tasks tasks(*scheduler);
  std::thread::id ran_on = std::this_thread::get_id();
  absl::Notification is_quiet;
  scheduler->Launch(
      tasks.New([&](Fiber&) { ran_on = std::this_thread::get_id(); }),
      [&] { is_quiet.Notify(); });
  is_quiet.WaitForNotification();
  EXPECT_NE(ran_on, std::this_thread::get_id());
}

TEST(TileTest, EachTileRunsOnceWhoeverTakesIt) {
  OnEachScheduler([](Scheduler& scheduler) {
    constexpr int kRounds = 50;
    Tasks tasks(scheduler);
    std::vector<int> times_run(64);
    const auto tile = [&](int64_t index) { ++times_run[index]; };
    scheduler.Drive(tasks.New([&](Fiber&) {
      for (int round = 0; round < kRounds; ++round) {
        if (round % 2 == 1 &&
            scheduler.TryRunInShares(tasks.group, std::ssize(times_run), 50'000,
                                     tile))
          continue;
        TileQueue tiles(std::ssize(times_run), tile);
        scheduler.Offer(tasks.group, tiles);
        while (tiles.RunAsOwner()) {
        }
        scheduler.Withdraw(tiles);
      }
    }));
    EXPECT_THAT(times_run, Each(kRounds));
  });
}

}  // namespace
}  // namespace mlrt::internal
