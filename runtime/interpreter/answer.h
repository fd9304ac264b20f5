#ifndef MLRT_RUNTIME_INTERPRETER_ANSWER_H_
#define MLRT_RUNTIME_INTERPRETER_ANSWER_H_

#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "runtime/base/forks.h"
#include "runtime/fiber/event.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// What a logical thread waits for from outside its run. Any thread may give it,
// before the wait, during it or after the run has ended. Only the first counts.
class Answer {
 public:
  void Give(absl::StatusOr<std::vector<Value>> values);
  // For the run, when a failure or a stop ends the wait.
  void GiveUp();

  // For the one who waits. Reopen() lets a later attempt wait again after
  // GiveUp(), and Take() follows the wait for `ended`.
  void Reopen();
  Event& ended() { return ended_; }
  absl::StatusOr<std::vector<Value>> Take();

  bool is_pending() const { return !ended_.is_set(); }
  bool was_given_up() const;

 private:
  const int fork_depth_ = ForkDepth();
  mutable absl::Mutex mutex_;
  absl::StatusOr<std::vector<Value>> values_ ABSL_GUARDED_BY(mutex_);
  bool is_given_ ABSL_GUARDED_BY(mutex_) = false;
  bool was_given_up_ ABSL_GUARDED_BY(mutex_) = false;
  Event ended_;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_INTERPRETER_ANSWER_H_
