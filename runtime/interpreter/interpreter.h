#ifndef MLRT_RUNTIME_INTERPRETER_INTERPRETER_H_
#define MLRT_RUNTIME_INTERPRETER_INTERPRETER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/fiber/fiber.h"
#include "runtime/fiber/future.h"
#include "runtime/interpreter/attempt.h"
#include "runtime/interpreter/attendance.h"
#include "runtime/interpreter/frame.h"
#include "runtime/interpreter/logical_thread.h"
#include "runtime/interpreter/observer.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

class Interpreter;

// Returns false if the logical thread is aborted.
using HandlerFunction = bool (*)(Interpreter&, Frame&, const Detail&);

// What the rooms above this one add to it.
struct Extensions {
  const HandlerFunction* handlers;  // By Handler.
  // Empty unless the run is profiled.
  std::function<std::unique_ptr<Observer>(Interpreter&)> observe;
};

// Calls, `async`s and parallel loops nest no deeper than this, so that a
// fiber's stack is enough.
inline constexpr int kMaxCallDepth = 200;

// Runs logical threads on one fiber.
//
// A function here that returns false has aborted the logical thread: its error,
// or an earlier one, or a stop, is with the Attempt. The caller only unwinds.
class Interpreter final : public KernelHost {
 public:
  enum class Awaited : uint8_t { kForTurn, kForOp, kForReader };

  Interpreter(Attempt& attempt, const Extensions& extensions, Fiber& fiber,
              LogicalThread& logical_thread);
  ~Interpreter();

  // While the result lives, it observes the present logical thread in place of
  // any other. It is null in an ordinary run.
  std::unique_ptr<Observer> Observe() {
    return extensions.observe ? extensions.observe(*this) : nullptr;
  }

  // Runs the function of `frame`, whose parameters are set, in the current
  // logical thread. If it aborts, its promises are poisoned.
  bool Execute(Frame& frame);

  // Aborts the logical thread with `error`, adding where it is. Always returns
  // false.
  bool Fail(const absl::Status& error);

  // Waits for a future, and gives its value.
  bool Await(Value future, Value& value) {
    return (FutureState::Of(future)->ready.is_set() ||
            WaitFor(*FutureState::Of(future))) &&
           Read(future, value);
  }
  // Only waits, for a future that is not ready.
  bool WaitFor(FutureState& state);
  // Sets and consumes a promise.
  void Fulfil(FutureState& promise, Value value);
  // Waits until every earlier effect has happened.
  bool AwaitEffectToken();
  // Suspends until `event` is set. Loops around the logical thread may start
  // iterations.
  void Wait(Event& event);
  // Calls `ask`, unless the logical thread is already cancelled, and waits
  // without holding a thread. Gives Cancelled if the attempt gave up.
  absl::StatusOr<std::vector<Value>> AwaitAnswer(
      Answer& answer, absl::FunctionRef<void()> ask,
      Awaited awaited = Awaited::kForOp);

  // Suspends until another fiber of the runtime sets `event`, which is soon.
  // The fiber's slice only pauses, and no loop starts an iteration for it.
  void Park(Event& event);

  // Goes to the back of the queue.
  void Yield();

  // Ends the current logical thread: joins its children and, if `next_token` is
  // not null, passes the effect token on. `ok` says whether it has not aborted;
  // so does the result.
  bool EndLogicalThread(bool ok, FutureState* next_token);
  // A child that the current logical thread is to join, and how the child
  // reports back.
  void AddChild();
  static void ChildFinished(LogicalThread& parent);
  // Runs the fiber of a new child on this thread.
  bool RunInline(Fiber& child);

  // Counts estimated work, and polls when enough has gone by.
  bool Spend(int32_t nanos) { return (fuel_ -= nanos) >= 0 || Poll(nanos); }
  // Has the next Spend() poll, after work that no estimate covers.
  void PollSoon() { fuel_ = -1; }
  // No shape tells what an op on a list costs, so it is taken to touch all of
  // this list or element.
  static int32_t NanosToTouch(const Value& value);

  absl::Status CheckForStop() override;
  int NumThreads() const override { return attempt.scheduler.threads(); }
  uint64_t Seed() const override { return attempt.options.seed; }
  absl::Status ParallelFor(int64_t count,
                           absl::FunctionRef<void(int64_t)> tile) override;
  std::optional<absl::Status> Meet(Guest& guest) override;

  Attempt& attempt;
  const Extensions& extensions;
  Fiber& fiber;
  LogicalThread* logical_thread;
  bool awaits_future = false;
  int64_t num_iterations = 0;  // Of serial loops; the run gets them at the end.
  int32_t op_cost = 0;         // Estimated for the kernel that is running.
  // How long the fiber has waited for a thread after a Yield(), and for futures
  // with no child at work for it.
  int64_t nanos_stalled = 0;
  Observer* observer = nullptr;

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
    FutureState& state = *FutureState::Of(future);
    if (state.is_poisoned) [[unlikely]]
      return false;
    if (future.is_sole_owner()) {
      value = std::move(state.value);
    } else {
      value = state.value;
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
  Attendance attendance_;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_INTERPRETER_INTERPRETER_H_
