#ifndef MLRT_RUNTIME_EXEC_CANCEL_SIGNAL_H_
#define MLRT_RUNTIME_EXEC_CANCEL_SIGNAL_H_

#include <atomic>
#include <list>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "runtime/base/forks.h"
#include "runtime/interpreter/attempt.h"

namespace mlrt::internal {

// Stops the runs that were given it. Thread-safe.
class CancelSignal {
  struct Attempts;

 public:
  void Cancel();
  bool cancelled() const { return cancelled_; }

  // Ties an attempt to the signal for as long as it lives.
  class Tie {
   public:
    Tie(CancelSignal& signal, Attempt& attempt);
    Tie(const Tie&) = delete;
    Tie& operator=(const Tie&) = delete;
    ~Tie();

   private:
    Attempts& attempts_;
    std::list<Attempt*>::iterator entry_;
  };

 private:
  struct Attempts {
    absl::Mutex mutex;
    std::list<Attempt*> tied ABSL_GUARDED_BY(mutex);
  };

  Attempts& attempts();

  std::atomic<bool> cancelled_ = false;
  PerProcess<std::unique_ptr<Attempts>> attempts_{std::make_unique<Attempts>()};
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_CANCEL_SIGNAL_H_
