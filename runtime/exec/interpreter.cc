#include "runtime/exec/interpreter.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "runtime/base/status.h"
#include "runtime/exec/meter.h"
#include "runtime/exec/parallel_loop.h"
#include "runtime/fiber/tiles.h"
#include "runtime/value/list.h"

namespace mlrt::internal {

Interpreter::Interpreter(Run& run, Fiber& fiber, Strand& strand)
    : run(run),
      fiber(fiber),
      strand(&strand),
      fuel_(run.scheduler.PollInterval()) {
  fiber.owner = this;
  if (const Interpreter* from = starter()) {
    fuel_ = from->fuel_;
    running_since_ = from->running_since_;
  }
}

Interpreter::~Interpreter() {
  HandBackFuel();
  if (num_iterations != 0)
    run.num_iterations.fetch_add(num_iterations, std::memory_order_relaxed);
}

Interpreter* Interpreter::starter() const {
  return fiber.starter() == nullptr
             ? nullptr
             : static_cast<Interpreter*>(fiber.starter()->owner);
}

void Interpreter::HandBackFuel() {
  if (Interpreter* to = starter()) {
    to->fuel_ = fuel_;
    to->running_since_ = running_since_;
  }
}

bool Interpreter::RunInline(Fiber& child) {
  {
    const Meter::Pause pause(meter);
    fiber.RunInline(child);
  }
  GiveWay();
  constexpr int32_t kStartNanos = 200;
  return Spend(kStartNanos);
}

bool Interpreter::Execute(Frame& frame) {
  frame.caller = std::exchange(strand->frame, &frame);
  frame.at = nullptr;
  bool ok = !run.ShouldAbort(*strand);
  if (ok && strand->depth > kMaxCallDepth) [[unlikely]] {
    ok = Fail(Invalid("calls nest deeper than the limit of ", kMaxCallDepth));
  }
  constexpr size_t kEntryNanos = 30;
  ok = ok &&
       Spend(std::min<size_t>(kEntryNanos + 2 * frame.function.code.size(),
                              10'000)) &&
       Dispatch(frame);
  strand->frame = frame.caller;
  if (!ok) frame.Abort();
  return ok;
}

bool Interpreter::Fail(const absl::Status& error) {
  if (absl::IsResourceExhausted(error)) run.Stop(error);
  if (run.ShouldAbort(*strand)) return false;
  const Detail* at = strand->at();
  const absl::Status named =
      at == nullptr ? error : WithContext(error, at->instruction->name());
  const std::string place = strand->DescribePlace();
  run.Fail(*strand,
           place.empty()
               ? named
               : absl::Status(named.code(),
                              absl::StrCat(named.message(), " (", place, ")")));
  return false;
}

void Interpreter::ReleaseStarters() {
  if (run.pace == Pace::kOverlapped && fiber.ReleaseStarters())
    run.has_overlapped.store(true, std::memory_order_relaxed);
}

void Interpreter::Yield() {
  ReleaseStarters();
  const Meter::Pause pause(meter);
  const int64_t began = run.scheduler.Now();
  fiber.Yield();
  nanos_stalled += run.scheduler.Now() - began;
  running_since_ = kNever;
}

bool Interpreter::Poll(int32_t upcoming) {
  Scheduler& scheduler = run.scheduler;
  fuel_ = scheduler.PollInterval();
  const int64_t now = scheduler.Now();
  run.job.FireTimers(now);
  if (run.ShouldAbort(*strand)) return false;
  if (run.pace == Pace::kOverlapped && scheduler.HasIdleThread()) {
    ReleaseStarters();
    ForEachLoopAround(*strand, [&](ParallelLoop& loop) {
      loop.OnIdleThread(now + upcoming);
    });
  }
  return !ShareThread(now) || !run.ShouldAbort(*strand);
}

bool Interpreter::ShareThread(int64_t now) {
  running_since_ = std::min(running_since_, now);
  if (!run.scheduler.ShouldYield(now - running_since_)) return false;
  Yield();
  return true;
}

int32_t Interpreter::NanosToTouch(const Value& value) {
  constexpr int64_t kMostNanos = 10'000;
  const int64_t nanos = value.is_list()     ? ListSize(value)
                        : value.is_tensor() ? value.num_elements() / 8
                                            : 0;
  return static_cast<int32_t>(std::min(nanos, kMostNanos));
}

void Interpreter::Fulfil(Cell& promise, Value value) {
  if (meter != nullptr) [[unlikely]]
    meter->OnSet(promise);
  promise.Set(std::move(value));
  GiveWay();
}

void Interpreter::Suspend(Event& event, bool waits_outside) {
  ForEachLoopAround(*strand, [](ParallelLoop& loop) { loop.OnWait(); });
  HandBackFuel();
  const Meter::Pause pause(meter, waits_outside);
  fiber.Wait(event);
  running_since_ = kNever;
}

void Interpreter::Wait(Event& event) {
  if (run.pace != Pace::kOneAtATime) [[likely]] {
    if (!event.is_set()) Suspend(event, /*waits_outside=*/false);
    return;
  }
  const SerialOrder::Entry entry(run.serial_order, fiber, strand->position(),
                                 event);
  Event never_set;  // Only an interruption ends this wait.
  Suspend(never_set, /*waits_outside=*/false);
}

void Interpreter::GiveWay() {
  if (run.pace != Pace::kOneAtATime) [[likely]]
    return;
  Event already_set;
  already_set.Set();
  Wait(already_set);
}

bool Interpreter::WaitFor(Cell& cell) {
  const bool stalls = strand->unfinished.load(std::memory_order_relaxed) == 1;
  const int64_t began = stalls ? run.scheduler.Now() : 0;
  awaits_future = true;
  Wait(cell.ready);
  if (stalls) nanos_stalled += run.scheduler.Now() - began;
  awaits_future = false;
  return cell.ready.is_set() || Fail(absl::FailedPreconditionError(
                                    "deadlock: no fiber that can run holds the "
                                    "promise of this future"));
}

bool Interpreter::AwaitTurn() {
  Value turn = std::move(strand->turn);
  if (turn.is_none() || run.pace == Pace::kOneAtATime)
    return !run.ShouldAbort(*strand);
  Wait(Cell::Of(turn)->ready);
  return !Cell::Of(turn)->is_poisoned && !run.ShouldAbort(*strand);
}

bool Interpreter::EndStrand(bool ok, Cell* next_turn) {
  Strand& ending = *strand;
  if (std::exchange(ending.has_children, false)) {
    if (ending.unfinished.fetch_sub(1, std::memory_order_acq_rel) > 1) {
      Wait(ending.children_finished);
      ending.children_finished.Reset();
    }
    ending.unfinished.store(1, std::memory_order_relaxed);
  }
  if (next_turn == nullptr) return ok;
  ok = ok && AwaitTurn();
  ok ? next_turn->Set(Value()) : next_turn->Poison();
  return ok;
}

void Interpreter::AddChild() {
  strand->has_children = true;
  strand->unfinished.fetch_add(1, std::memory_order_relaxed);
}

void Interpreter::ChildFinished(Strand& parent) {
  if (parent.unfinished.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    parent.children_finished.Set();
  }
}

absl::Status Interpreter::CheckForStop() {
  // Another run needs a thread even to notice its deadline.
  if (run.job.next_timer() != kNever || run.scheduler.ShouldYield(kNever)) {
    const int64_t now = run.scheduler.Now();
    run.job.FireTimers(now);
    ShareThread(now);
  }
  return run.ShouldAbort(*strand) ? absl::CancelledError() : absl::OkStatus();
}

absl::Status Interpreter::ParallelFor(int64_t count,
                                      absl::FunctionRef<void(int64_t)> tile) {
  return run.tile_sharing.Run(run.scheduler, run.job, count, op_cost, tile,
                              *this);
}

}  // namespace mlrt::internal
