#ifndef MLRT_RUNTIME_EXEC_INTERPRETER_H_
#define MLRT_RUNTIME_EXEC_INTERPRETER_H_

#include <cstdint>

#include "absl/status/status.h"
#include "runtime/exec/frame.h"
#include "runtime/exec/run.h"
#include "runtime/exec/strand.h"
#include "runtime/fiber/fiber.h"
#include "runtime/fiber/future.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

class Meter;

// Calls, `async`s and parallel loops nest no deeper than this, so that a
// fiber's stack is enough.
inline constexpr int kMaxCallDepth = 200;

// Runs strands on one fiber.
//
// A function here that returns false has aborted the strand: its error, or an
// earlier one, or a stop, is with the Run. The caller only unwinds.
class Interpreter final : public KernelHost {
 public:
  Interpreter(Run& run, Fiber& fiber, Strand& strand);
  ~Interpreter();

  // Runs the function of `frame`, whose parameters are set, in the current
  // strand. If it aborts, its promises are poisoned.
  bool Execute(Frame& frame);

  // Aborts the strand with `error`, adding where it is. Always returns false.
  bool Fail(const absl::Status& error);

  // Waits for a future, and gives its value.
  bool Await(Value future, Value& value) {
    return (Cell::Of(future)->ready.is_set() || WaitFor(*Cell::Of(future))) &&
           Read(future, value);
  }
  // Only waits, for a future that is not ready.
  bool WaitFor(Cell& cell);
  // Sets and consumes a promise.
  void Fulfil(Cell& promise, Value value);
  // Waits until every earlier effect has happened.
  bool AwaitTurn();
  // Suspends until `event` is set. Loops around the strand may start
  // iterations.
  void Wait(Event& event);
  // For an event that is not set by a fiber.
  void WaitOutside(Event& event) { Suspend(event, /*waits_outside=*/true); }

  // Goes to the back of the queue.
  void Yield();

  // Ends the current strand: joins its children and, if `next_turn` is not
  // null, passes the turn on. `ok` says whether it has not aborted; so does the
  // result.
  bool EndStrand(bool ok, Cell* next_turn);
  // A child that the current strand is to join, and how the child reports back.
  void AddChild();
  static void ChildFinished(Strand& parent);
  // Runs the fiber of a new child on this thread.
  bool RunInline(Fiber& child);

  // Counts estimated work, and polls when enough has gone by.
  bool Spend(int32_t nanos) { return (fuel_ -= nanos) >= 0 || Poll(nanos); }
  // No shape tells what an op on a list costs, so it is taken to touch all of
  // this list or element.
  static int32_t NanosToTouch(const Value& value);

  absl::Status CheckForStop() override;
  bool HasOtherThreads() const override { return run.scheduler.threads() > 1; }
  uint64_t Seed() const override { return run.options.seed; }
  absl::Status ParallelFor(int64_t count,
                           absl::FunctionRef<void(int64_t)> tile) override;

  Run& run;
  Fiber& fiber;
  Strand* strand;
  bool awaits_future = false;
  int64_t num_iterations = 0;  // Of serial loops; the run gets them at the end.
  int32_t op_cost = 0;         // Estimated for the kernel that is running.
  // How long the fiber has waited for a thread after a Yield(), and for futures
  // with no child at work for it.
  int64_t nanos_stalled = 0;
  Meter* meter = nullptr;  // Only in a measured run.

 private:
  bool Dispatch(Frame& frame);
  // Between ops, notices a stop, a timer, an idle thread, or another fiber's
  // wait. `upcoming` is the cost of the op that is about to run.
  bool Poll(int32_t upcoming);
  // Yields if the fiber has had its slice. Returns whether it did.
  bool ShareThread(int64_t now);
  void Suspend(Event& event, bool waits_outside);
  void ReleaseStarters();
  bool Read(Value& future, Value& value) {
    Cell& cell = *Cell::Of(future);
    if (cell.is_poisoned) [[unlikely]]
      return false;
    if (future.is_sole_owner()) {
      value = std::move(cell.value);
    } else {
      value = cell.value;
    }
    return true;
  }

  // Lets an earlier fiber go first, at Pace::kOneAtATime.
  void GiveWay();
  // Fuel goes with the thread, or a tree of short fibers would never poll.
  Interpreter* starter() const;
  void HandBackFuel();

  int32_t fuel_;
  int64_t running_since_ = kNever;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_INTERPRETER_H_
