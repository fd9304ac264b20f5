#ifndef MLRT_RUNTIME_FIBER_JOB_H_
#define MLRT_RUNTIME_FIBER_JOB_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <map>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "boost/intrusive/list.hpp"
#include "runtime/fiber/fiber.h"
#include "runtime/value/memory.h"

namespace mlrt::internal {

class Scheduler;

// Times are nanoseconds on the scheduler's clock.
inline constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

// How far off a timer is. Adding it to a time cannot overflow.
inline int64_t TimerNanos(absl::Duration delay) {
  constexpr absl::Duration kLongest = absl::Hours(24 * 365 * 100);
  return absl::ToInt64Nanoseconds(
      std::clamp(delay, absl::ZeroDuration(), kLongest));
}

template <boost::intrusive::list_member_hook<> Fiber::* kHook>
using FiberList = boost::intrusive::list<
    Fiber, boost::intrusive::member_hook<
               Fiber, boost::intrusive::list_member_hook<>, kHook>>;

// The fibers and timers of one run. Thread-safe.
//
// The timers are fired by whichever of the job's fibers next looks at the
// clock, or by its caller, who sleeps no longer than that. For a job without a
// caller, the scheduler does that.
class Job {
 public:
  Job(Scheduler& scheduler, MemoryBudget* budget)
      : scheduler_(scheduler), budget_(budget) {}

  Scheduler& scheduler() const { return scheduler_; }

  // A fiber that will run `task` once it is made ready or run inline.
  absl::StatusOr<Fiber*> NewFiber(Task& task);
  void Retire(Fiber& fiber);
  // Visits the fibers from the newest on, while `visit` returns true.
  void VisitFibers(absl::FunctionRef<bool(Fiber&)> visit);

  void AddTimer(int64_t when, absl::AnyInvocable<void()> fire);
  int64_t next_timer() const {
    return next_timer_.load(std::memory_order_relaxed);
  }
  void FireTimers(int64_t now);

  // Fibers that wait for something outside the job, such as a timer or another
  // thread. Each counts itself for as long as it waits.
  std::atomic<int> num_waiting_outside = 0;

  // The scheduler's own record of the job, under the scheduler's lock.
  struct Schedule {
    FiberList<&Fiber::in_ready_queue> ready;
    int num_running = 0;
    int caller_seat = -1;
    absl::CondVar wake_caller;
    absl::AnyInvocable<void()> on_quiet;  // Set if the job has no caller.
    int64_t alarm_at = kNever;
  } schedule;
  boost::intrusive::list_member_hook<> in_queue;

 private:
  Scheduler& scheduler_;
  MemoryBudget* const budget_;

  absl::Mutex mutex_;
  FiberList<&Fiber::in_job> fibers_ ABSL_GUARDED_BY(mutex_);
  std::multimap<int64_t, absl::AnyInvocable<void()>> timers_
      ABSL_GUARDED_BY(mutex_);
  std::atomic<int64_t> next_timer_ = kNever;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_FIBER_JOB_H_
