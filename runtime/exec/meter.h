#ifndef MLRT_RUNTIME_EXEC_METER_H_
#define MLRT_RUNTIME_EXEC_METER_H_

#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "runtime/exec/interpreter.h"
#include "runtime/exec/recorder.h"

namespace mlrt::internal {

// Measures one strand, or the iterations of one runner, for the run's Recorder.
// An ordinary run has no meters.
//
// A strand's life is a series of *stretches*, in which it has a thread. Each
// counts as work of all the parallel loops around it, and is a slice of a
// trace.
class Meter {
 public:
  // When a loop began, and the run's peak of memory until then.
  struct LoopStart {
    int64_t time;
    int64_t peak_memory;
  };

  // Meters the interpreter's present strand, in place of any other.
  class Scope {
   public:
    explicit Scope(Interpreter& interpreter) {
      if (interpreter.run.options.recorder != nullptr) [[unlikely]]
        meter_ = std::make_unique<Meter>(interpreter);
    }

   private:
    std::unique_ptr<Meter> meter_;
  };

  // Spans a call in which the fiber gives up its thread.
  class Pause {
   public:
    explicit Pause(Meter* meter, bool waits_outside = false)
        : meter_(meter), waits_outside_(waits_outside) {
      if (meter_ != nullptr) [[unlikely]]
        meter_->EndStretch();
    }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() {
      if (meter_ != nullptr) [[unlikely]]
        meter_->Resume(waits_outside_);
    }

   private:
    Meter* const meter_;
    const bool waits_outside_;
  };

  explicit Meter(Interpreter& interpreter);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter();

  void BeginIterations(int64_t first, int64_t count);
  void BeginOp(int probe);
  void EndOp(int probe);
  void BeginSerialLoop();
  void EndSerialLoop(int probe, int64_t trips);
  // For a loop of any kind. Returns its tally on this thread.
  Tally& EndLoop(int probe, LoopStart start, int64_t trips);
  // Just before a promise is set.
  void OnSet(Cell& promise);
  // Waits until `future` is ready. Returns false if the strand is aborted.
  bool Await(int probe, Cell& future);

 private:
  struct SerialLoop {
    LoopStart start;
    int64_t most_memory = 0;
  };

  int64_t Now() { return interpreter_.run.scheduler.Now(); }
  void BeginStretch(int64_t now);
  int64_t EndStretch();  // Returns the time.
  void Resume(bool waited_outside);
  void NoteMemory(int64_t bytes);

  Interpreter& interpreter_;
  Recorder& recorder_;
  const MemoryBudget& budget_;
  Meter* const outer_;
  Lane* lane_ = nullptr;  // Of the thread that the fiber last had.
  // The probes of the parallel loops around the strand, innermost first. The
  // strand itself may be gone before its meter is.
  absl::InlinedVector<int, 4> loops_;
  absl::InlinedVector<SerialLoop, 4> serial_loops_;
  int64_t most_memory_ = 0;

  TraceEvent stretch_;  // The present one, or else the last.
  bool is_in_stretch_ = false;
  bool is_traced_ = false;
  int64_t nanos_held_up_ = 0;  // By other fibers, since the present op began.
  int64_t op_began_ = kNever;  // If the present op is timed.
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_METER_H_
