#include "runtime/fiber/alarm.h"

#include <cstdint>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "runtime/base/clock.h"
#include "runtime/fiber/fiber_group.h"

namespace mlrt::internal {

struct Alarm::State {
  // Returns false once the alarm is gone.
  bool WaitUntilDue() {
    absl::MutexLock lock(mutex);
    while (!is_gone && due > SteadyNow()) {
      changed.WaitWithTimeout(
          &mutex, due == kNever ? absl::InfiniteDuration()
                                : absl::Nanoseconds(due - SteadyNow()));
    }
    due = kNever;
    return !is_gone;
  }

  std::function<void()> ring;
  absl::Mutex mutex;
  absl::CondVar changed;
  int64_t due ABSL_GUARDED_BY(mutex) = kNever;
  bool is_gone ABSL_GUARDED_BY(mutex) = false;
};

Alarm::Alarm(std::function<void()> ring) : state_(std::make_shared<State>()) {
  state_->ring = std::move(ring);
}

Alarm::~Alarm() {
  if (!thread_.joinable()) return;
  {
    absl::MutexLock lock(state_->mutex);
    state_->is_gone = true;
  }
  state_->changed.Signal();
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach()
                                                 : thread_.join();
}

void Alarm::RingBy(int64_t when) {
  {
    absl::MutexLock lock(state_->mutex);
    if (when >= state_->due) return;
    state_->due = when;
    if (!thread_.joinable()) {
      thread_ = std::thread([state = state_] {
        while (state->WaitUntilDue()) state->ring();
      });
    }
  }
  state_->changed.Signal();
}

}  // namespace mlrt::internal
