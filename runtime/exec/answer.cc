#include "runtime/exec/answer.h"

#include <utility>
#include <vector>

#include "runtime/exec/interpreter.h"

namespace mlrt::internal {

void Answer::Give(absl::StatusOr<std::vector<Value>> values) {
  if (fork_depth_ != ForkDepth()) return;  // The run stayed with the parent.
  absl::MutexLock lock(mutex_);
  if (std::exchange(is_given_, true)) return;
  values_ = std::move(values);
  if (!ended_.is_set()) ended_.Set();
}

void Answer::GiveUp() {
  absl::MutexLock lock(mutex_);
  if (ended_.is_set()) return;
  was_given_up_ = true;
  ended_.Set();
}

bool Answer::was_given_up() const {
  absl::MutexLock lock(mutex_);
  return was_given_up_;
}

absl::StatusOr<std::vector<Value>> Answer::Await(
    Interpreter& interpreter, absl::FunctionRef<void()> ask) {
  {
    absl::MutexLock lock(mutex_);
    if (std::exchange(was_given_up_, false) && !is_given_) ended_.Reset();
  }
  Run& run = interpreter.run;
  const auto wait = run.BeginOutsideWait(*interpreter.strand, *this);
  if (!wait) return absl::CancelledError();
  ask();
  if (is_pending()) {
    ++run.job.num_waiting_outside;
    interpreter.WaitOutside(ended_);
    --run.job.num_waiting_outside;
  }
  run.EndOutsideWait(*wait);
  // Taking the lock also waits for the thread that woke this fiber to be done
  // with the scheduler, which may go away once the run ends.
  absl::MutexLock lock(mutex_);
  if (was_given_up_) return absl::CancelledError();
  if (!values_.ok()) return values_.status();
  return std::move(values_);
}

}  // namespace mlrt::internal
