#include "runtime/exec/execute.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "runtime/base/status.h"
#include "runtime/exec/interpreter.h"
#include "runtime/exec/run.h"

namespace mlrt::internal {
namespace {

absl::Status CancelledByCaller() {
  return absl::CancelledError("the run was cancelled");
}

class Entry final : public Task {
 public:
  Entry(Run& run, absl::Span<const Value> inputs)
      : run_(run), inputs_(inputs) {}

  void RunOn(Fiber& fiber) override {
    Strand strand;
    Interpreter interpreter(run_, fiber, strand);
    const LinkedFunction& function = run_.executable.entry();
    if (const absl::StatusOr<Frame*> acquired =
            Frame::New(function, run_.budget);
        acquired.ok()) {
      Frame& frame = **acquired;
      for (size_t i = 0; i < inputs_.size(); ++i)
        frame[function.parameters[i]] = inputs_[i];
      const bool ok = interpreter.Execute(frame);
      outputs.reserve(function.results.operands.size());
      for (size_t i = 0; ok && i < function.results.operands.size(); ++i) {
        outputs.push_back(frame.Take(function.results, i));
      }
      frame.Delete(run_.budget);
      interpreter.EndStrand(ok, nullptr);
    } else {
      interpreter.Fail(acquired.status());
    }
    is_finished = true;
  }

  std::vector<Value> outputs;
  bool is_finished = false;

 private:
  Run& run_;
  absl::Span<const Value> inputs_;
};

// Once no fiber runs, wakes the earliest whose wait is over. If there is none,
// the program has a deadlock, and the earliest fiber that awaits a future is
// told so.
void WakeEarliest(Run& run) {
  std::pair<bool, Position> first;
  Fiber* chosen = nullptr;
  run.job.ForEachFiber([&](Fiber& fiber) {
    const auto& interpreter = *static_cast<const Interpreter*>(fiber.owner);
    const bool is_blocked = !interpreter.awaited->is_set();
    if (is_blocked &&
        (!interpreter.awaits_future || (chosen != nullptr && !first.first)))
      return;
    std::pair<bool, Position> order(is_blocked, interpreter.strand->position());
    if (chosen == nullptr || order < first) {
      first = std::move(order);
      chosen = &fiber;
    }
  });
  CHECK(chosen != nullptr) << "only a wait for a future can close a cycle";
  chosen->Interrupt();
}

absl::StatusOr<std::vector<Value>> Attempt(Run& run,
                                           absl::Span<const Value> inputs,
                                           const ExecuteOptions& options,
                                           int64_t deadline) {
  if (options.variables != nullptr) {
    run.variables = *options.variables;
  } else {
    for (const Variable& variable : run.executable.module.variables) {
      run.variables.push_back(variable.initial);
    }
  }
  std::optional<CancelSignal::Subscription> subscription;
  if (options.cancel != nullptr) subscription.emplace(*options.cancel, run);
  if (deadline != kNever) {
    run.job.AddTimer(deadline, [&] {
      run.Stop(absl::DeadlineExceededError(
          absl::StrCat("the deadline of ",
                       absl::FormatDuration(options.timeout), " has passed")));
    });
  }

  Entry entry(run, inputs);
  MLRT_ASSIGN_OR_RETURN(Fiber * fiber, run.job.NewFiber(entry));
  run.scheduler.Drive(run.job, fiber);
  while (!entry.is_finished) {
    WakeEarliest(run);
    run.scheduler.Drive(run.job, nullptr);
  }
  if (options.peak_memory != nullptr) *options.peak_memory = run.budget->peak();
  MLRT_RETURN_IF_ERROR(run.Outcome());
  if (options.variables != nullptr)
    *options.variables = std::move(run.variables);
  return std::move(entry.outputs);
}

}  // namespace

void CancelSignal::Cancel() {
  absl::MutexLock lock(mutex_);
  cancelled_ = true;
  for (Run* run : runs_) run->Stop(CancelledByCaller());
}

bool CancelSignal::cancelled() const {
  absl::MutexLock lock(mutex_);
  return cancelled_;
}

CancelSignal::Subscription::Subscription(CancelSignal& signal, Run& run)
    : signal_(signal) {
  absl::MutexLock lock(signal_.mutex_);
  entry_ = signal_.runs_.insert(signal_.runs_.end(), &run);
  if (signal_.cancelled_) run.Stop(CancelledByCaller());
}

CancelSignal::Subscription::~Subscription() {
  absl::MutexLock lock(signal_.mutex_);
  signal_.runs_.erase(entry_);
}

absl::StatusOr<std::vector<Value>> Execute(const Executable& executable,
                                           Scheduler& scheduler,
                                           absl::Span<const Value> inputs,
                                           const ExecuteOptions& options) {
  constexpr absl::Duration kLongestTimeout = absl::Hours(24 * 365 * 100);
  const int64_t deadline =
      options.timeout > kLongestTimeout
          ? kNever
          : scheduler.Now() + absl::ToInt64Nanoseconds(std::max(
                                  options.timeout, absl::ZeroDuration()));
  // A failed run has changed nothing, so it can start again at a slower pace.
  // Overlap keeps effects and errors in program order, which is the serial
  // run's unless the program waits for later work. And work that is in flight
  // when memory runs out cannot give it back.
  const bool is_out_of_order = executable.waits_for_later_work;
  if (!is_out_of_order || !executable.entry().has_effects) {
    Run run(executable, scheduler, options.max_memory, options.window,
            Pace::kOverlapped);
    absl::StatusOr<std::vector<Value>> outputs =
        Attempt(run, inputs, options, deadline);
    const bool may_differ =
        absl::IsResourceExhausted(outputs.status())
            ? run.has_overlapped.load()
            : is_out_of_order && !outputs.ok() && !run.was_stopped();
    if (!may_differ) return outputs;
  }
  Run run(executable, scheduler, options.max_memory, options.window,
          is_out_of_order ? Pace::kOneAtATime : Pace::kFrugal);
  return Attempt(run, inputs, options, deadline);
}

}  // namespace mlrt::internal
