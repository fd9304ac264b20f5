#include "runtime/exec/interpreter.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "runtime/base/status.h"
#include "runtime/exec/parallel_loop.h"
#include "runtime/fiber/tiles.h"

namespace mlrt::internal {

Interpreter::Interpreter(Run& run, Fiber& fiber, Strand& strand)
    : run(run),
      fiber(fiber),
      strand(&strand),
      fuel_(run.scheduler.PollInterval()) {
  fiber.owner = this;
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
  const Detail* at = strand->frame == nullptr ? nullptr : strand->frame->at;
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

bool Interpreter::Poll(int32_t upcoming) {
  Scheduler& scheduler = run.scheduler;
  fuel_ = scheduler.PollInterval();
  const int64_t now = scheduler.Now();
  run.job.FireTimers(now);
  if (run.ShouldAbort(*strand)) return false;
  if (run.may_overlap && scheduler.HasIdleThread()) {
    if (fiber.ReleaseStarters())
      run.has_overlapped.store(true, std::memory_order_relaxed);
    ForEachLoopAround(*strand, [&](ParallelLoop& loop) {
      loop.OnIdleThread(now + upcoming);
    });
  }
  running_since_ = std::min(running_since_, now);
  if (scheduler.ShouldYield(now - running_since_)) {
    if (run.may_overlap && fiber.ReleaseStarters()) {
      run.has_overlapped.store(true, std::memory_order_relaxed);
    }
    fiber.Yield();
    running_since_ = kNever;
    return !run.ShouldAbort(*strand);
  }
  return true;
}

void Interpreter::Fulfil(Cell& promise, Value value) {
  if (run.executable.waits_for_later_work) [[unlikely]] {
    promise.set_at = std::make_shared<const Position>(strand->Now().not_before);
  }
  promise.Set(std::move(value));
}

void Interpreter::Wait(Event& event) {
  if (event.is_set()) return;
  ForEachLoopAround(*strand, [](ParallelLoop& loop) { loop.OnWait(); });
  fiber.Wait(event);
  running_since_ = kNever;
}

// A wait ends early only when nothing in the run can go on; see execute.cc.
bool Interpreter::WaitFor(Cell& cell, Waiting reason) {
  waiting = reason;
  Wait(cell.ready);
  waiting = Waiting::kOther;
  if (cell.ready.is_set() || reason != Waiting::kFuture) return true;
  // After a failure, the serial run would never find out about the deadlock.
  if (run.is_troubled() && !run.Outcome().ok()) return false;
  return Fail(absl::FailedPreconditionError(
      "deadlock: no fiber that can run holds the promise of this future"));
}

bool Interpreter::AwaitTurn() {
  if (!run.effects_run_alone && !strand->turn.is_none()) {
    Cell& turn = *Cell::Of(strand->turn);
    WaitFor(turn, Waiting::kTurn);
    if (!turn.ready.is_set()) return !run.ShouldAbort(*strand);
    if (turn.is_poisoned) return false;
    strand->turn = Value();
  }
  if (run.effects_run_alone) {
    Cell never_set;
    WaitFor(never_set, Waiting::kTurn);
  }
  return !run.ShouldAbort(*strand);
}

bool Interpreter::EndStrand(bool ok, Cell* next_turn) {
  Strand& ending = *strand;
  if (std::exchange(ending.has_children, false)) {
    if (ending.unfinished.fetch_sub(1, std::memory_order_acq_rel) > 1) {
      Wait(ending.children_finished);
      ending.children_finished.Reset();
    }
    ending.unfinished.store(1, std::memory_order_relaxed);
    ending.FollowOn(std::exchange(ending.children_not_before, nullptr));
  }
  if (next_turn == nullptr) return ok;
  bool effects_succeeded = ok;
  if (const Value turn = std::move(ending.turn);
      ok && !turn.is_none() && !run.effects_run_alone) {
    Cell& cell = *Cell::Of(turn);
    WaitFor(cell, Waiting::kTurnToPassOn);
    effects_succeeded = !cell.ready.is_set() || !cell.is_poisoned;
  }
  effects_succeeded ? next_turn->Set(Value()) : next_turn->Poison();
  return ok;
}

void Interpreter::AddChild() {
  strand->has_children = true;
  strand->unfinished.fetch_add(1, std::memory_order_relaxed);
}

void Interpreter::ChildFinished(Strand& parent, const PositionPtr& not_before) {
  run.KeepLatest(parent.children_not_before, not_before);
  if (parent.unfinished.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    parent.children_finished.Set();
  }
}

absl::Status Interpreter::CheckForStop() {
  if (run.job.next_timer() != kNever) run.job.FireTimers(run.scheduler.Now());
  return run.ShouldAbort(*strand) ? absl::CancelledError() : absl::OkStatus();
}

absl::Status Interpreter::ParallelFor(int64_t count,
                                      absl::FunctionRef<void(int64_t)> tile) {
  Tiles tiles(count, tile);
  absl::Status status;
  const bool shares = count > 1 && run.scheduler.threads() > 1 &&
                      run.tile_sharing.ShouldShare(run.scheduler, op_cost);
  // Asking again between the tiles of a short kernel costs more than it finds.
  constexpr int32_t kShortestReofferedKernel = 30'000;
  bool offers = shares;
  do {
    if (offers && tiles.unclaimed() > 1 && run.scheduler.HasIdleThread())
      run.scheduler.Offer(run.job, tiles);
    offers = shares && op_cost > kShortestReofferedKernel;
  } while (tiles.RunAsOwner() && (status = CheckForStop()).ok());
  tiles.DropUnclaimed();
  run.scheduler.Withdraw(tiles);
  return status;
}

}  // namespace mlrt::internal
