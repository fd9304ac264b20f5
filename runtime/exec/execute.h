#ifndef MLRT_RUNTIME_EXEC_EXECUTE_H_
#define MLRT_RUNTIME_EXEC_EXECUTE_H_

#include <cstdint>
#include <limits>
#include <list>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "runtime/exec/executable.h"
#include "runtime/fiber/scheduler.h"

namespace mlrt::internal {

class Run;

// Stops the runs that were given it. Thread-safe.
class CancelSignal {
 public:
  void Cancel();
  bool cancelled() const;

  // Ties a run to the signal for as long as it lives.
  class Subscription {
   public:
    Subscription(CancelSignal& signal, Run& run);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

   private:
    CancelSignal& signal_;
    std::list<Run*>::iterator entry_;
  };

 private:
  mutable absl::Mutex mutex_;
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  std::list<Run*> runs_ ABSL_GUARDED_BY(mutex_);
};

struct ExecuteOptions {
  absl::Duration timeout = absl::InfiniteDuration();
  CancelSignal* cancel = nullptr;
  int64_t max_memory = std::numeric_limits<int64_t>::max();
  // In place of every loop's own window. 0 is `auto`.
  std::optional<int64_t> window;
  // One for each of the module's, which a successful run replaces. If null,
  // they start at their initial values and are thrown away.
  std::vector<Value>* variables = nullptr;
  int64_t* peak_memory = nullptr;
};

// Runs the entry function on `inputs`, which must fit its parameters. When this
// returns, all the run's work has ended.
absl::StatusOr<std::vector<Value>> Execute(const Executable& executable,
                                           Scheduler& scheduler,
                                           absl::Span<const Value> inputs,
                                           const ExecuteOptions& options = {});

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_EXECUTE_H_
