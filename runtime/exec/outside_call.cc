// Ops that complete later.

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "runtime/base/status.h"
#include "runtime/exec/parallel_loop.h"
#include "runtime/exec/site.h"
#include "runtime/exec/steps.h"
#include "runtime/op/async_call.h"

namespace mlrt::internal {
namespace {

class OutsideCall final : public AsyncCall,
                          public Run::OutsideWait,
                          public std::enable_shared_from_this<OutsideCall> {
 public:
  OutsideCall(Run& run, Frame& frame, const Detail& detail)
      : run_(run), detail_(detail) {
    for (size_t i = 0; i < detail.operands.size(); ++i)
      operands_.push_back(frame.Take(detail, i));
  }

  absl::Span<const Value> operands() const override { return operands_; }
  const Attributes& attributes() const override {
    return detail_.instruction->attributes;
  }
  void OnCancel(std::function<void()> hook) override {
    cancel_hook_ = std::move(hook);
  }

  void Complete(absl::StatusOr<std::vector<Value>> results) override {
    End(State::kCompleted, std::move(results));
  }
  void GiveUp() override { End(State::kGivenUp, absl::CancelledError()); }

  void CompleteAfter(absl::Duration delay,
                     std::vector<Value> results) override {
    constexpr absl::Duration kLongest = absl::Hours(24 * 365 * 100);
    const int64_t nanos = absl::ToInt64Nanoseconds(
        std::clamp(delay, absl::ZeroDuration(), kLongest));
    run_.job.AddTimer(
        run_.scheduler.Now() + nanos,
        [self = shared_from_this(), results = std::move(results)]() mutable {
          self->Complete(std::move(results));
        });
  }

  // Gives Cancelled if the run gave up on the call.
  absl::StatusOr<std::vector<Value>> Await(Interpreter& interpreter) {
    if (!ended_.is_set()) {
      ForEachLoopAround(*interpreter.strand,
                        [](ParallelLoop& loop) { loop.OnOutsideWait(); });
      ++run_.job.num_waiting_outside;
      interpreter.WaitOutside(ended_);
      --run_.job.num_waiting_outside;
    }
    // Taking the lock waits for the thread that woke this fiber to be done with
    // the scheduler, which may go away once the run ends.
    absl::ReleasableMutexLock lock(mutex_);
    const bool was_given_up = state_ == State::kGivenUp;
    lock.Release();
    const std::function<void()> hook = std::exchange(cancel_hook_, nullptr);
    if (was_given_up && hook) hook();
    return std::move(results_);
  }

 private:
  enum class State { kPending, kCompleted, kGivenUp };

  void End(State state, absl::StatusOr<std::vector<Value>> results) {
    absl::MutexLock lock(mutex_);
    if (state_ != State::kPending) return;
    state_ = state;
    results_ = std::move(results);
    ended_.Set();
  }

  Run& run_;  // These two may be gone once the call has ended.
  const Detail& detail_;
  std::vector<Value> operands_;
  std::function<void()> cancel_hook_;

  absl::Mutex mutex_;
  State state_ ABSL_GUARDED_BY(mutex_) = State::kPending;
  absl::StatusOr<std::vector<Value>> results_;
  Event ended_;
};

absl::Status CallOutside(Interpreter& interpreter, Frame& frame,
                         const Detail& detail) {
  RuleArguments arguments(frame, detail);
  RuleContext rules = arguments.context();
  MLRT_RETURN_IF_ERROR(ApplyShapeRule(rules));

  Run& run = interpreter.run;
  const auto call = std::make_shared<OutsideCall>(run, frame, detail);
  const auto wait = run.BeginOutsideWait(*interpreter.strand, *call);
  if (!wait) return absl::CancelledError();
  detail.instruction->op->start(call);
  absl::StatusOr<std::vector<Value>> results = call->Await(interpreter);
  run.EndOutsideWait(*wait);

  MLRT_RETURN_IF_ERROR(results.status());
  if (results->size() != detail.results.size()) {
    return Invalid("gave ", results->size(), " result(s), not ",
                   detail.results.size());
  }
  for (int i = 0; i < rules.num_results(); ++i) {
    Value& result = (*results)[i];
    if (!rules.result(i).Accepts(Type::Of(result))) {
      return Invalid("gave ", Type::Of(result), " for a result of type ",
                     rules.result(i));
    }
    frame[detail.results[i]] = std::move(result);
  }
  return absl::OkStatus();
}

}  // namespace

bool OutsideCallStep(Interpreter& interpreter, Frame& frame,
                     const Detail& detail) {
  const absl::Status status = CallOutside(interpreter, frame, detail);
  constexpr int32_t kCallNanos = 1000;
  return status.ok() ? interpreter.Spend(kCallNanos) : interpreter.Fail(status);
}

}  // namespace mlrt::internal
