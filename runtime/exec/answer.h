#ifndef MLRT_RUNTIME_EXEC_ANSWER_H_
#define MLRT_RUNTIME_EXEC_ANSWER_H_

#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "runtime/base/forks.h"
#include "runtime/fiber/event.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

class Interpreter;

// What a strand waits for from outside its run. Any thread may give it, before
// the wait, during it or after the run has ended. Only the first counts.
class Answer {
 public:
  void Give(absl::StatusOr<std::vector<Value>> values);
  // For the run, when a failure or a stop ends the wait.
  void GiveUp();

  // Calls `ask`, unless the strand is already cancelled, and waits without
  // holding a thread. Gives Cancelled if the run gave up; a later run may then
  // wait again.
  absl::StatusOr<std::vector<Value>> Await(Interpreter& interpreter,
                                           absl::FunctionRef<void()> ask);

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

#endif  // MLRT_RUNTIME_EXEC_ANSWER_H_
