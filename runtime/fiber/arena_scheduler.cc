// There are as many *seats* as threads, and only a seated thread runs fibers.
//
// - A caller takes a seat if one is free and works on its own job alone, so it
//   never depends on a worker waking. Without a seat, it sleeps.
// - A worker is a oneTBB task that takes a seat and serves the jobs in turn.
// - Jobs with ready fibers wait in a FIFO queue. oneTBB's own queues are LIFO,
//   which would starve a short run behind endless ones.
// - A seated thread with nothing to do spins briefly on its seat's mailbox, as
//   waking it would cost more than the gaps between a loop's hand-overs.
// - A launched job has no caller. oneTBB keeps one core for one, so a thread of
//   ours *stands in* as a worker; with a host's threads, only if none comes.
//   Another sleeps until such a job's next timer.

#include "runtime/fiber/arena_scheduler.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "boost/intrusive/list.hpp"
#include "runtime/base/clock.h"
#include "runtime/base/float_mode.h"
#include "runtime/base/forks.h"
#include "runtime/fiber/alarm.h"
#include "runtime/fiber/tile_box.h"
#include "tbb/task_arena.h"

namespace mlrt::internal {
namespace {

// A poll costs about 40 ns, so this keeps it under half a percent.
constexpr int32_t kPollNanos = 10'000;
// How long a fiber keeps its thread while another is waiting for one.
constexpr int64_t kSliceNanos = 1'000'000;
// About what it costs to wake a sleeping thread.
constexpr int64_t kSpinNanos = 60'000;
// After this a spinner yields its core, in case there are more threads than
// cores.
constexpr int64_t kBusySpinNanos = 15'000;
// How long a launched job waits for one of a host's threads.
constexpr int64_t kOverdueNanos = 5'000'000;

bool CanUseTbb() {
#ifdef __SANITIZE_THREAD__
  // oneTBB comes prebuilt, so the sanitizer cannot see it hand a task over.
  return false;
#else
  // It would wait for the workers that it started before a fork.
  static std::atomic<int> first_depth = -1;
  int depth = -1;
  return first_depth.compare_exchange_strong(depth, ForkDepth()) ||
         depth == ForkDepth();
#endif
}

class ArenaScheduler final
    : public Scheduler,
      public std::enable_shared_from_this<ArenaScheduler> {
 public:
  ArenaScheduler(int threads, Enqueue enqueue)
      : seats_(threads),
        boxes_(threads),
        enqueue_(std::move(enqueue)),
        arena_(threads, /*reserved_slots=*/1),
        spare_threads_(threads) {
    for (int seat = threads - 1; seat >= 0; --seat) free_seats_.push_back(seat);
    spinners_.reserve(threads);
  }

  int threads() const override { return static_cast<int>(seats_.size()); }
  int64_t Now() override { return SteadyNow(); }
  int32_t PollInterval() override { return kPollNanos; }
  bool HasIdleThread() override {
    return spare_threads_.load(std::memory_order_relaxed) > 0;
  }
  bool ShouldYield(int64_t nanos) override {
    return nanos >= kSliceNanos && HasReadyFibers();
  }

  void Drive(Fiber& first) override {
    Job& job = first.job();
    Job::Schedule& schedule = job.schedule;
    Lock();
    if (schedule.caller_seat < 0 && queue_.empty() && !free_seats_.empty())
      schedule.caller_seat = TakeSeat(&job);
    Push(first);
    if (schedule.caller_seat < 0) Dispatch();
    int64_t seat_wanted_since = kNever;
    bool yielded = false;
    bool has_spun = false;
    while (!IsQuiet(job)) {
      if (job.next_timer() != kNever && job.next_timer() <= Now()) {
        Unlock();
        job.FireTimers(Now());
        Lock();
        continue;
      }
      if (schedule.caller_seat < 0) {
        Sleep(job);
        continue;
      }
      const bool other_job_waits = !queue_.empty() && &queue_.front() != &job;
      if (other_job_waits)
        seat_wanted_since = std::min(seat_wanted_since, Now());
      const bool slice_is_over =
          other_job_waits &&
          (yielded || Now() - seat_wanted_since >= kSliceNanos);
      if (!schedule.ready.empty() && !slice_is_over) {
        yielded = RunNextFiberOf(job);
        has_spun = false;
      } else if (queue_.empty() && !has_spun) {
        has_spun = !Spin(schedule.caller_seat, job.next_timer());
      } else {
        // It comes straight back if the jobs ahead already have their seats.
        LeaveSeat(std::exchange(schedule.caller_seat, -1));
        seat_wanted_since = kNever;
        yielded = has_spun = false;
      }
    }
    if (schedule.caller_seat >= 0)
      LeaveSeat(std::exchange(schedule.caller_seat, -1));
    Unlock();
  }

  void Launch(Fiber& first, absl::AnyInvocable<void()> on_quiet) override {
    Job& job = first.job();
    Lock();
    ExpectLaunches();
    job.schedule.on_quiet = std::move(on_quiet);
    SetAlarm(job, job.next_timer());
    Push(first);
    Dispatch();
    Unlock();
  }

  void Defer(absl::AnyInvocable<void()> task) override {
    Lock();
    ExpectLaunches();
    deferred_.push_back(std::move(task));
    timekeeper_->RingBy(0);
    Unlock();
  }

  void MakeReady(Fiber& fiber) override {
    Lock();
    Push(fiber);
    Dispatch();
    Unlock();
  }

  void OnEarlierTimer(Job& job) override {
    Lock();
    job.schedule.on_quiet ? SetAlarm(job, job.next_timer()) : WakeCaller(job);
    Unlock();
  }

  void Offer(Job& job, Tiles& tiles) override {
    Lock();
    int64_t wanted = tiles.unclaimed() - 1 -
                     tiles.num_helpers.load(std::memory_order_relaxed);
    for (; wanted > 0; --wanted) {
      const int seat = FindSpinner(job);
      if (seat < 0) break;
      tiles.num_helpers.fetch_add(1, std::memory_order_relaxed);
      Deliver(seat, &tiles);
    }
    // These come too late for a short kernel, but are there for its next call.
    RequestWorkers(std::min<int64_t>(wanted, threads()));
    Unlock();
  }

  void Withdraw(Tiles& tiles) override {
    const auto has_helpers = [&] {
      return tiles.num_helpers.load(std::memory_order_acquire) > 0;
    };
    if (!has_helpers()) return;
    // A thread that has lost its core has not looked at its mailbox.
    for (Seat& seat : seats_) {
      void* expected = &tiles;
      if (seat.mailbox.load(std::memory_order_relaxed) == expected &&
          seat.mailbox.compare_exchange_strong(expected, kLookAgain)) {
        tiles.num_helpers.fetch_sub(1, std::memory_order_relaxed);
      }
    }
    for (int spins = 0; has_helpers(); ++spins) SpinOnce(spins);
  }

  bool TryRunInShares(Job& job, int64_t count, int32_t nanos,
                      absl::FunctionRef<void(int64_t)> tile) override {
    return boxes_.TryRunInShares(
        job, count, nanos, tile,
        spare_threads_.load(std::memory_order_relaxed));
  }

 private:
  struct alignas(2 * kAlignment) Seat {
    std::atomic<void*> mailbox = nullptr;  // Null, kLookAgain or a Tiles.
    Job* caller_of = nullptr;              // Null for a worker.
  };
  using JobQueue = boost::intrusive::list<
      Job, boost::intrusive::member_hook<
               Job, boost::intrusive::list_member_hook<>, &Job::in_queue>>;

  static inline char look_again_ = 0;
  static constexpr void* kLookAgain = &look_again_;

  void Lock() { mutex_.lock(); }
  // Publishes the counts that fibers read without the lock, and starts the
  // workers that were asked for, which may take a system call.
  void Unlock() {
    Publish();
    const int workers = std::exchange(workers_to_start_, 0);
    const bool wakes_stand_in = std::exchange(stand_in_is_due_, false);
    mutex_.unlock();
    if (wakes_stand_in) stand_in_->RingBy(0);
    for (int i = 0; i < workers; ++i) StartWorker();
  }
  void StartWorker() {
    std::function<void()> task = WhileAlive(&ArenaScheduler::Work);
    if (enqueue_) return enqueue_(std::move(task));
    if (CanUseTbb()) return arena_.enqueue(std::move(task));
    std::thread(std::move(task)).detach();
  }
  // A task for another thread, which may come to it after the runtime is gone.
  std::function<void()> WhileAlive(void (ArenaScheduler::*method)()) {
    return [weak = weak_from_this(), method] {
      if (const std::shared_ptr<ArenaScheduler> self = weak.lock())
        (*self.*method)();
    };
  }
  void Publish() {
    const auto update = [](std::atomic<int>& published, int value) {
      if (published.load(std::memory_order_relaxed) != value) {
        published.store(value, std::memory_order_relaxed);
      }
    };
    update(published_ready_, num_ready_);
    update(
        spare_threads_,
        static_cast<int>(free_seats_.size() + spinners_.size()) - num_ready_);
  }
  bool HasReadyFibers() const {
    return published_ready_.load(std::memory_order_relaxed) > 0;
  }

  void Work() {
    Lock();
    --workers_on_their_way_;
    ServeJobs();
    Unlock();
  }

  void StandIn() {
    Lock();
    --workers_on_their_way_;
    ServeJobs();
    stand_in_is_idle_ = true;
    Unlock();
  }

  // A host's threads may all be asleep in Drive(), behind a launched job.
  void StandInIfOverdue() {
    Lock();
    if (workers_on_their_way_ > 0 && !queue_.empty()) ServeJobs();
    Unlock();
  }

  void FireAlarms() {
    Lock();
    while (!alarms_.empty() && alarms_.begin()->first <= Now()) {
      Job& job = *alarms_.begin()->second;
      ++job.schedule.num_running;  // So that the job cannot end meanwhile.
      Unlock();
      job.FireTimers(Now());
      Lock();
      SetAlarm(job, job.next_timer());
      StopRunning(job);
    }
    if (!alarms_.empty()) timekeeper_->RingBy(alarms_.begin()->first);
    auto tasks = std::exchange(deferred_, {});
    Unlock();
    for (absl::AnyInvocable<void()>& task : tasks) task();
  }

  // All that follows needs the lock. Some of it lets go for a while.

  void ExpectLaunches() {
    if (timekeeper_) return;
    timekeeper_.emplace(WhileAlive(&ArenaScheduler::FireAlarms));
    stand_in_.emplace(WhileAlive(enqueue_ ? &ArenaScheduler::StandInIfOverdue
                                          : &ArenaScheduler::StandIn));
    stand_in_is_idle_ = !enqueue_;
  }

  void ServeJobs() {
    if (free_seats_.empty()) return;
    const int seat = TakeSeat(nullptr);
    while (!queue_.empty() || Spin(seat, kNever) || !queue_.empty()) {
      if (!queue_.empty()) RunNextFiberOf(queue_.front());
    }
    LeaveSeat(seat);
  }

  void SetAlarm(Job& job, int64_t when) {
    if (when == job.schedule.alarm_at) return;
    alarms_.erase({std::exchange(job.schedule.alarm_at, when), &job});
    if (when == kNever) return;
    alarms_.emplace(when, &job);
    timekeeper_->RingBy(when);
  }

  // A launched job may be gone after this.
  void StopRunning(Job& job) {
    --job.schedule.num_running;
    if (!IsQuiet(job)) return;
    if (!job.schedule.on_quiet) return WakeCaller(job);
    SetAlarm(job, kNever);
    absl::AnyInvocable<void()> on_quiet =
        std::exchange(job.schedule.on_quiet, nullptr);
    Unlock();
    on_quiet();
    on_quiet = nullptr;
    Lock();
  }

  static bool IsQuiet(const Job& job) {
    return job.schedule.num_running == 0 && job.schedule.ready.empty() &&
           job.num_waiting_outside.load(std::memory_order_relaxed) == 0;
  }

  int TakeSeat(Job* caller_of) {
    const int seat = free_seats_.back();
    free_seats_.pop_back();
    seats_[seat].caller_of = caller_of;
    return seat;
  }

  void LeaveSeat(int seat) {
    free_seats_.push_back(seat);
    Dispatch();
  }

  void Push(Fiber& fiber) {
    Job& job = fiber.job();
    if (job.schedule.ready.empty()) queue_.push_back(job);
    job.schedule.ready.push_back(fiber);
    ++num_ready_;
  }

  // Finds a thread for the job at the head of the queue. Each thread that takes
  // a fiber does this again for those that remain.
  void Dispatch() {
    if (queue_.empty()) return;
    Job& head = queue_.front();
    if (const int seat = FindSpinner(head); seat >= 0)
      return Deliver(seat, kLookAgain);
    if (!free_seats_.empty()) {
      // A sleeping caller is sure to wake, and a worker is not.
      for (Job& job : queue_) {
        if (job.schedule.caller_seat >= 0) continue;
        if (job.schedule.on_quiet) {
          if (!WakeStandIn()) RequestWorkers(1);
          if (enqueue_) stand_in_->RingBy(Now() + kOverdueNanos);
          return;
        }
        job.schedule.caller_seat = TakeSeat(&job);
        return job.schedule.wake_caller.Signal();
      }
      // Otherwise the job's own caller is about to take the fiber.
      if (head.schedule.num_running > 0) RequestWorkers(1);
      return;
    }
    // An idle caller of another job will give up its seat.
    if (!spinners_.empty()) Deliver(spinners_.back(), kLookAgain);
  }

  void RequestWorkers(int64_t wanted) {
    const int64_t useful = std::min<int64_t>(wanted, std::ssize(free_seats_));
    if (workers_on_their_way_ < useful) WakeStandIn();
    for (; workers_on_their_way_ < useful; ++workers_on_their_way_)
      ++workers_to_start_;
  }

  bool WakeStandIn() {
    if (!std::exchange(stand_in_is_idle_, false)) return false;
    ++workers_on_their_way_;
    return stand_in_is_due_ = true;
  }

  int FindSpinner(const Job& job) const {
    for (int seat : spinners_) {
      if (seats_[seat].caller_of == nullptr || seats_[seat].caller_of == &job)
        return seat;
    }
    return -1;
  }

  void Deliver(int seat, void* message) {
    std::erase(spinners_, seat);
    seats_[seat].mailbox.store(message, std::memory_order_release);
  }

  void WakeCaller(Job& job) {
    const int seat = job.schedule.caller_seat;
    if (seat < 0) {
      job.schedule.wake_caller.Signal();
    } else if (std::ranges::count(spinners_, seat) != 0) {
      Deliver(seat, kLookAgain);
    }
  }

  // Returns whether the fiber yielded.
  bool RunNextFiberOf(Job& job) {
    Job::Schedule& schedule = job.schedule;
    Fiber& fiber = schedule.ready.front();
    schedule.ready.pop_front();
    --num_ready_;
    queue_.erase(queue_.iterator_to(job));
    if (!schedule.ready.empty()) queue_.push_back(job);
    ++schedule.num_running;
    Dispatch();
    Unlock();
    const bool yielded = Fiber::Resume(fiber);
    Lock();
    StopRunning(job);
    return yielded;
  }

  // Waits for a message, and serves it if it is tiles. Returns false if none
  // came in time.
  bool Spin(int seat, int64_t give_up_at) {
    std::atomic<void*>& mailbox = seats_[seat].mailbox;
    spinners_.push_back(seat);
    Unlock();
    const DefaultFloatMode float_mode;  // Tiles run on the thread's own stack.
    TileBox& box = boxes_[seat];
    box.Open(seats_[seat].caller_of);
    int64_t start = Now();
    for (int64_t now = start; now < std::min(give_up_at, start + kSpinNanos);
         now = Now()) {
      if (mailbox.load(std::memory_order_relaxed) != nullptr) break;
      if (box.Serve()) {
        start = Now();
      } else {
        now - start < kBusySpinNanos ? SpinOnce(0) : std::this_thread::yield();
      }
    }
    box.Close();
    void* message = mailbox.exchange(nullptr, std::memory_order_acquire);
    if (message == nullptr) {
      Lock();
      if (std::erase(spinners_, seat) != 0) return false;
      message = mailbox.exchange(nullptr, std::memory_order_acquire);
      Unlock();
    }
    if (message != kLookAgain) {
      auto* tiles = static_cast<Tiles*>(message);
      while (tiles->RunAsHelper() && !HasReadyFibers()) {
      }
      tiles->num_helpers.fetch_sub(1, std::memory_order_release);
    }
    Lock();
    return true;
  }

  void Sleep(Job& job) {
    // They must not wait for this thread to wake.
    if (workers_to_start_ > 0 || stand_in_is_due_) {
      Unlock();
      return Lock();
    }
    Publish();
    const int64_t until = job.next_timer();
    job.schedule.wake_caller.WaitWithTimeout(
        &mutex_, until == kNever ? absl::InfiniteDuration()
                                 : absl::Nanoseconds(until - Now()));
  }

  std::vector<Seat> seats_;
  TileBoxes boxes_;  // By seat. One is open while its thread spins.
  const Enqueue enqueue_;
  tbb::task_arena arena_;  // It starts no thread before its first task.

  alignas(kAlignment) absl::Mutex mutex_;
  JobQueue queue_;  // The jobs that have ready fibers.
  std::vector<int> free_seats_;
  std::vector<int> spinners_;
  int num_ready_ = 0;
  int workers_on_their_way_ = 0;
  int workers_to_start_ = 0;
  bool stand_in_is_idle_ = false;
  bool stand_in_is_due_ = false;
  std::set<std::pair<int64_t, Job*>> alarms_;  // Of launched jobs.
  std::vector<absl::AnyInvocable<void()>> deferred_;
  std::optional<Alarm> timekeeper_;  // These two begin with the first launch.
  std::optional<Alarm> stand_in_;

  alignas(kAlignment) std::atomic<int> published_ready_ = 0;
  std::atomic<int> spare_threads_;
};

}  // namespace

std::shared_ptr<Scheduler> NewArenaScheduler(int threads, Enqueue enqueue) {
  return std::make_shared<ArenaScheduler>(threads, std::move(enqueue));
}

}  // namespace mlrt::internal
