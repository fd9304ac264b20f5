#include "runtime/interpreter/answer.h"

#include <utility>
#include <vector>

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

void Answer::Reopen() {
  absl::MutexLock lock(mutex_);
  if (std::exchange(was_given_up_, false) && !is_given_) ended_.Reset();
}

absl::StatusOr<std::vector<Value>> Answer::Take() {
  // Taking the lock also waits for the thread that woke this fiber to be done
  // with the scheduler, which may go away once the run ends.
  absl::MutexLock lock(mutex_);
  if (was_given_up_) return absl::CancelledError();
  if (!values_.ok()) return values_.status();
  return std::move(values_);
}

}  // namespace mlrt::internal
