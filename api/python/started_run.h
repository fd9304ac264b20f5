// A run that goes on while Python does something else. The runtime's callbacks
// only leave things here, so they never need the GIL.

#ifndef MLRT_API_PYTHON_STARTED_RUN_H_
#define MLRT_API_PYTHON_STARTED_RUN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "api/mlrt.h"

namespace mlrt::python {

// Tells an event loop which of its runs have news, through one file descriptor
// for them all. Thread-safe.
class Bell {
 public:
  Bell();
  Bell(const Bell&) = delete;
  ~Bell();

  // Readable while there are tokens to take. Negative if it could not be made.
  int file() const { return file_; }
  void Ring(int64_t token);
  std::vector<int64_t> TakeTokens();

 private:
  const int file_;
  absl::Mutex mutex_;
  std::vector<int64_t> tokens_ ABSL_GUARDED_BY(mutex_);
};

// It has *news* when an iteration is waiting or the run has ended. Thread-safe.
class StartedRun {
 public:
  using Starter = absl::FunctionRef<void(const RunOptions&, RunCallback)>;

  // Supplies the cancellation, and the callback of any subscription.
  static std::shared_ptr<StartedRun> Start(RunOptions options, Starter start);

  bool WaitForNews(absl::Duration timeout);
  // Returns false if there is news already. Otherwise the bell will ring once.
  bool RingOnNews(std::shared_ptr<Bell> bell, int64_t token);
  bool HasIteration();
  // The loop goes on once the result is gone.
  std::optional<Iteration> TakeIteration();
  // Gives it once, after the last iteration has been taken.
  std::optional<absl::StatusOr<Values>> TakeOutcome();
  // The only news after this is the end.
  void Cancel();
  void WaitForEnd();

 private:
  bool HasNews() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return has_ended_ || iteration_.has_value();
  }
  void RingBells() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Cancellation cancellation_;
  absl::Mutex mutex_;
  std::optional<Iteration> iteration_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::StatusOr<Values>> outcome_ ABSL_GUARDED_BY(mutex_);
  bool has_ended_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::pair<std::shared_ptr<Bell>, int64_t>> bells_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace mlrt::python

#endif  // MLRT_API_PYTHON_STARTED_RUN_H_
