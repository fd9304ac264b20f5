// Ops that complete later.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "runtime/base/status.h"
#include "runtime/interpreter/answer.h"
#include "runtime/interpreter/handlers.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/link/prepared_op.h"
#include "runtime/op/async_call.h"

namespace mlrt::internal {
namespace {

// Makes a tensor that came from outside count toward `budget` while it lives.
absl::Status Charge(Value& tensor, MemoryBudget* budget) {
  const auto bytes = static_cast<int64_t>(tensor.num_bytes());
  if (bytes == 0) return absl::OkStatus();
  if (!budget->TryCharge(bytes)) return OutOfMemory(bytes, budget);
  const std::shared_ptr<const Value> owner(new Value(std::move(tensor)),
                                           [budget, bytes](const Value* held) {
                                             delete held;
                                             budget->Release(bytes);
                                           });
  MLRT_ASSIGN_OR_RETURN(tensor, Value::External(owner->dtype(), owner->shape(),
                                                owner->data(), owner));
  return absl::OkStatus();
}

class OutsideCall final : public AsyncCall,
                          public std::enable_shared_from_this<OutsideCall> {
 public:
  OutsideCall(Attempt& attempt, Frame& frame, const Detail& detail)
      : attempt_(attempt), instruction_(*detail.instruction) {
    for (size_t i = 0; i < detail.operands.size(); ++i)
      operands_.push_back(frame.Take(detail, i));
  }

  absl::Span<const Value> operands() const override { return operands_; }
  const OpDef& op() const override { return *instruction_.op; }
  const Attributes& attributes() const override {
    return instruction_.attributes;
  }
  void OnCancel(std::function<void()> hook) override {
    {
      absl::MutexLock lock(mutex_);
      if (!has_ended_) return cancel_hook_.swap(hook);
    }
    if (hook && answer_.was_given_up()) hook();
  }

  void Complete(absl::StatusOr<std::vector<Value>> results) override {
    answer_.Give(std::move(results));
  }

  void CompleteAfter(absl::Duration delay,
                     std::vector<Value> results) override {
    attempt_.group.AddTimer(
        attempt_.scheduler.Now() + TimerNanos(delay),
        [self = shared_from_this(), results = std::move(results)]() mutable {
          self->Complete(std::move(results));
        });
  }

  // Gives Cancelled if the run gave up on the call.
  absl::StatusOr<std::vector<Value>> Make(Interpreter& interpreter) {
    absl::StatusOr<std::vector<Value>> results =
        interpreter.AwaitAnswer(answer_, [&] {
          if (op().has_effects) attempt_.history.has_had_effects = true;
          interpreter.fiber.CallOnThread(
              [&] { op().start(shared_from_this()); });
          // Calls with effects go one by one, so more iterations would only
          // queue.
          if (!answer_.is_pending() || op().has_effects) return;
          ForEachLoopAround(*interpreter.logical_thread, [](const Fork& fork) {
            fork.loop->OnOutsideWait();
          });
        });
    const std::function<void()> hook = TakeCancelHook();
    if (hook && answer_.was_given_up()) interpreter.fiber.CallOnThread(hook);
    if (!results.ok()) return results;
    for (Value& result : *results) {
      if (result.is_tensor() && result.is_external() && !IsOperand(result))
        MLRT_RETURN_IF_ERROR(Charge(result, attempt_.budget));
    }
    return results;
  }

 private:
  std::function<void()> TakeCancelHook() {
    absl::MutexLock lock(mutex_);
    has_ended_ = true;
    return std::exchange(cancel_hook_, nullptr);
  }

  bool IsOperand(const Value& tensor) const {
    return std::ranges::any_of(operands_, [&](const Value& operand) {
      return operand.is_counted() && operand.object() == tensor.object();
    });
  }

  Attempt& attempt_;  // These two may be gone once the call has ended.
  const Instruction& instruction_;
  std::vector<Value> operands_;
  absl::Mutex mutex_;
  std::function<void()> cancel_hook_ ABSL_GUARDED_BY(mutex_);
  bool has_ended_ ABSL_GUARDED_BY(mutex_) = false;
  Answer answer_;
};

absl::Status CallOutside(Interpreter& interpreter, Frame& frame,
                         const Detail& detail) {
  RuleArguments arguments(*frame.function.source, frame.registers(), detail);
  RuleContext rules = arguments.context();
  MLRT_RETURN_IF_ERROR(ApplyShapeRule(rules));
  MLRT_ASSIGN_OR_RETURN(
      std::vector<Value> results,
      std::make_shared<OutsideCall>(interpreter.attempt, frame, detail)
          ->Make(interpreter));
  if (results.size() != detail.results.size()) {
    return Invalid("gave ", results.size(), " result(s), not ",
                   detail.results.size());
  }
  for (int i = 0; i < rules.num_results(); ++i) {
    Value& result = results[i];
    if (!rules.result(i).Accepts(Type::Of(result))) {
      return Invalid("gave ", Type::Of(result), " for a result of type ",
                     rules.result(i));
    }
    frame[detail.results[i]] = std::move(result);
  }
  return absl::OkStatus();
}

}  // namespace

bool HandleOutsideCall(Interpreter& interpreter, Frame& frame,
                       const Detail& detail) {
  if (detail.instruction->op->has_effects && !interpreter.AwaitEffectToken())
    return false;
  const absl::Status status = CallOutside(interpreter, frame, detail);
  constexpr int32_t kCallNanos = 1000;
  return status.ok() ? interpreter.Spend(kCallNanos) : interpreter.Fail(status);
}

}  // namespace mlrt::internal
