#ifndef MLRT_RUNTIME_EXEC_RUN_H_
#define MLRT_RUNTIME_EXEC_RUN_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "runtime/exec/executable.h"
#include "runtime/exec/frame.h"
#include "runtime/exec/strand.h"
#include "runtime/exec/tile_sharing.h"
#include "runtime/fiber/job.h"
#include "runtime/fiber/scheduler.h"

namespace mlrt::internal {

inline constexpr int64_t kAutoWindow = 0;

// What all the strands of one run share. Thread-safe.
class Run {
 public:
  // A wait for something outside the run, which a failure or a stop must end.
  class OutsideWait {
   public:
    virtual void GiveUp() = 0;

   protected:
    ~OutsideWait() = default;
  };
  using OutsideWaits = std::list<std::pair<const Strand*, OutsideWait*>>;

  Run(const Executable& executable, Scheduler& scheduler, int64_t max_memory,
      std::optional<int64_t> window);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  // Records the error of `strand`, if the serial run would meet it before any
  // other so far. That cancels all later work, and none that is earlier.
  void Fail(const Strand& strand, absl::Status error);
  // Cancels all work, for a deadline, a cancellation or the memory limit.
  void Stop(absl::Status cause);
  bool ShouldAbort(const Strand& strand) {
    return is_troubled_.load(std::memory_order_acquire) && IsCancelled(strand);
  }
  bool is_troubled() const {
    return is_troubled_.load(std::memory_order_acquire);
  }
  // Once nothing runs: why the run has no results, or OK.
  absl::Status Outcome();

  // Returns nothing if the strand is already cancelled.
  std::optional<OutsideWaits::iterator> BeginOutsideWait(const Strand& strand,
                                                         OutsideWait& wait);
  void EndOutsideWait(OutsideWaits::iterator wait);

  // Moves `latest` on to `position`, if that is later.
  void KeepLatest(PositionPtr& latest, const PositionPtr& position);

  absl::StatusOr<Frame*> AcquireFrame(const LinkedFunction& function);
  void ReleaseFrame(Frame* frame);

  const Executable& executable;
  Scheduler& scheduler;
  MemoryBudget* const budget;
  const std::optional<int64_t> window;  // In place of each loop's own.
  Job job;
  TileSharing tile_sharing;
  std::vector<Value>
      variables;  // Only a strand whose turn it is may touch one.

  // Without overlap, a run needs no more memory than the serial run.
  bool may_overlap = true;
  std::atomic<bool> has_overlapped = false;
  // Set while nothing runs, once an effect had to go out of program order. From
  // then on each effect waits until nothing else can run.
  bool effects_run_alone = false;

 private:
  bool IsCancelled(const Strand& strand);
  bool IsCancelledLocked(const Strand& strand)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndCancelledWaits() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::atomic<bool> is_troubled_ = false;
  absl::Mutex mutex_;
  absl::Status stop_ ABSL_GUARDED_BY(mutex_);
  bool stop_took_effect_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  SerialTime failed_at_ ABSL_GUARDED_BY(mutex_);
  OutsideWaits outside_waits_ ABSL_GUARDED_BY(mutex_);

  absl::Mutex frames_mutex_;
  // For each function, a list linked by Frame::caller.
  absl::InlinedVector<Frame*, 8> idle_frames_ ABSL_GUARDED_BY(frames_mutex_);
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_RUN_H_
