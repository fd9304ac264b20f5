#include "runtime/exec/answer.h"

#include <utility>
#include <vector>

#include "runtime/exec/interpreter.h"

namespace mlrt::internal {

void Answer::Give(absl::StatusOr<std::vector<Value>> values) {
  End(std::move(values), /*is_given_up=*/false);
}

void Answer::GiveUp() { End(absl::CancelledError(), /*is_given_up=*/true); }

void Answer::End(absl::StatusOr<std::vector<Value>> values, bool is_given_up) {
  absl::MutexLock lock(mutex_);
  if (ended_.is_set()) return;
  values_ = std::move(values);
  was_given_up_ = is_given_up;
  ended_.Set();
}

bool Answer::was_given_up() const {
  absl::MutexLock lock(mutex_);
  return was_given_up_;
}

absl::StatusOr<std::vector<Value>> Answer::Await(
    Interpreter& interpreter, absl::FunctionRef<void()> ask) {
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
  return std::move(values_);
}

}  // namespace mlrt::internal
