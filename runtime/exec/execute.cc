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

// Every fiber waits for another. Effects are kept in program order, but the
// serial run leaves that order where earlier work waits for later work. So the
// wait for a turn that comes first in the serial run is ended. If there is
// none, the program has a deadlock, and the first fiber in it is told so.
void BreakStall(Run& run) {
  using Waiting = Interpreter::Waiting;
  std::optional<std::pair<int, SerialTime>> first;
  Fiber* chosen = nullptr;
  run.job.ForEachFiber([&](Fiber& fiber) {
    const auto& interpreter = *static_cast<const Interpreter*>(fiber.owner);
    if (interpreter.waiting == Waiting::kOther) return;
    const int rank = interpreter.waiting == Waiting::kTurnToPassOn ? 0
                     : interpreter.waiting == Waiting::kTurn       ? 1
                                                                   : 2;
    std::pair<int, SerialTime> order(rank, interpreter.strand->Now());
    if (!first || order < *first) {
      first = std::move(order);
      chosen = &fiber;
    }
  });
  CHECK(chosen != nullptr)
      << "the leaves of the tree of strands wait for no children";
  run.effects_run_alone = true;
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
    BreakStall(run);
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
  {
    Run run(executable, scheduler, options.max_memory, options.window);
    absl::StatusOr<std::vector<Value>> outputs =
        Attempt(run, inputs, options, deadline);
    if (!absl::IsResourceExhausted(outputs.status()) || !run.has_overlapped)
      return outputs;
  }
  // Work that was already in flight when memory ran out cannot give it back. A
  // failed run has changed nothing, so it starts again with every window at 1.
  Run serial(executable, scheduler, options.max_memory, options.window);
  serial.may_overlap = false;
  return Attempt(serial, inputs, options, deadline);
}

}  // namespace mlrt::internal
