// A tap copies its rows aside, and the end of the loop's iteration delivers
// them. Until then other work of the iteration, or of its block, may still
// fail.

#include "runtime/exec/subscriber.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/exec/interpreter.h"
#include "runtime/exec/steps.h"
#include "runtime/value/list.h"

namespace mlrt::internal {
namespace {

absl::Status SetAside(Interpreter& interpreter, const Detail& tap,
                      const Value& element) {
  Run& run = interpreter.run;
  std::vector<Value>& lists = interpreter.strand->undelivered;
  lists.resize(run.executable.entry().source->results.size());
  Value& list = lists[tap.index];
  if (list.is_none()) {
    MLRT_ASSIGN_OR_RETURN(list, NewList(element.dtype(), run.budget));
  }
  if (tap.instruction->op->list_role != ListRole::kPushRows)
    return ListPush(list, element, run.budget);
  // The instruction itself is about to refuse a scalar.
  return element.is_scalar() ? absl::OkStatus()
                             : ListPushRows(list, element, run.budget);
}

int64_t SizeOrZero(const Value& list) {
  return list.is_none() ? 0 : ListSize(list);
}

absl::Status DeliverRow(Interpreter& interpreter,
                        const std::vector<Value>& lists, int64_t row) {
  Run& run = interpreter.run;
  Run::History& history = run.history;
  // A run that starts again computes the same rows. The subscriber may still
  // hold the last that it got.
  if (++run.num_rows_reached < history.num_rows_delivered)
    return absl::OkStatus();
  const bool is_new = run.num_rows_reached > history.num_rows_delivered;
  std::vector<Value> rows(lists.size());
  for (size_t i = 0; i < lists.size(); ++i) {
    if (row >= SizeOrZero(lists[i])) continue;
    MLRT_ASSIGN_OR_RETURN(rows[i], ListGet(lists[i], row, run.budget));
  }
  const auto go_on = is_new ? std::make_shared<Answer>() : history.last_go_on;
  const auto deliver = [&] {
    if (!is_new) return;
    ++history.num_rows_delivered;
    history.last_go_on = go_on;
    interpreter.fiber.CallOnThread(
        [&] { run.options.subscriber->Deliver(std::move(rows), go_on); });
  };
  absl::Status status = go_on->Await(interpreter, deliver).status();
  if (!status.ok() && !run.ShouldAbort(*interpreter.strand)) run.Stop(status);
  return status;
}

}  // namespace

bool TapStep(Interpreter& interpreter, Frame& frame, const Detail& detail) {
  if (!interpreter.run.options.subscriber->Wants(detail.index)) return true;
  const Value& element = frame[detail.operands.back()];
  const absl::Status status = SetAside(interpreter, detail, element);
  return status.ok() ? interpreter.Spend(Interpreter::NanosToTouch(element))
                     : interpreter.Fail(status);
}

bool DeliverStep(Interpreter& interpreter, Frame&, const Detail&) {
  const std::vector<Value> lists =
      std::exchange(interpreter.strand->undelivered, {});
  if (lists.empty()) return true;
  if (!interpreter.AwaitTurn()) return false;
  int64_t num_rows = 0;
  for (const Value& list : lists)
    num_rows = std::max(num_rows, SizeOrZero(list));
  for (int64_t row = 0; row < num_rows; ++row) {
    if (absl::Status status = DeliverRow(interpreter, lists, row); !status.ok())
      return interpreter.Fail(status);
    constexpr int32_t kDeliveryNanos = 1000;
    if (!interpreter.Spend(kDeliveryNanos)) return false;
  }
  return true;
}

}  // namespace mlrt::internal
