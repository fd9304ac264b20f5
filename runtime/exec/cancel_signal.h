#ifndef MLRT_RUNTIME_EXEC_CANCEL_SIGNAL_H_
#define MLRT_RUNTIME_EXEC_CANCEL_SIGNAL_H_

#include <atomic>
#include <list>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "runtime/base/forks.h"

namespace mlrt::internal {

class Run;

// Stops the runs that were given it. Thread-safe.
class CancelSignal {
  struct Runs;

 public:
  void Cancel();
  bool cancelled() const { return cancelled_; }

  // Ties a run to the signal for as long as it lives.
  class Tie {
   public:
    Tie(CancelSignal& signal, Run& run);
    Tie(const Tie&) = delete;
    Tie& operator=(const Tie&) = delete;
    ~Tie();

   private:
    Runs& runs_;
    std::list<Run*>::iterator entry_;
  };

 private:
  struct Runs {
    absl::Mutex mutex;
    std::list<Run*> tied ABSL_GUARDED_BY(mutex);
  };

  Runs& runs();

  std::atomic<bool> cancelled_ = false;
  PerProcess<std::unique_ptr<Runs>> runs_{std::make_unique<Runs>()};
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_CANCEL_SIGNAL_H_
