#ifndef MLRT_RUNTIME_EXEC_CANCEL_SIGNAL_H_
#define MLRT_RUNTIME_EXEC_CANCEL_SIGNAL_H_

#include <list>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace mlrt::internal {

class Run;

// Stops the runs that were given it. Thread-safe.
class CancelSignal {
 public:
  void Cancel();
  bool cancelled() const;

  // Ties a run to the signal for as long as it lives.
  class Tie {
   public:
    Tie(CancelSignal& signal, Run& run);
    Tie(const Tie&) = delete;
    Tie& operator=(const Tie&) = delete;
    ~Tie();

   private:
    CancelSignal& signal_;
    std::list<Run*>::iterator entry_;
  };

 private:
  mutable absl::Mutex mutex_;
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  std::list<Run*> runs_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_CANCEL_SIGNAL_H_
