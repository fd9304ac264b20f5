#include "runtime/interpreter/native_calls.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <new>
#include <utility>
#include <vector>

#include "runtime/native/site.h"
#include "runtime/value/list_rows.h"

namespace mlrt::internal {
namespace {

using native::Control;
using native::Port;
using native::Routine;
using native::Workspace;
using Kind = Port::Kind;

// A loop comes back to poll after about this long, and an op's rows are shared
// in tiles of it. Giving up wastes at most one such stretch.
constexpr double kStretchNanos = 8'000;
// Coming back costs up to 100 ns, so a loop with no timer to fire stays longer.
constexpr double kUntimedStretchNanos = 32'000;
constexpr int32_t kEntryNanos = 30;
// How often a loop that has no routine yet is counted.
constexpr int64_t kIterationsPerLook = 32;
// After giving up, the interpreter does this many times the wasted work.
constexpr int kRestFactor = 8;
constexpr int64_t kForever = std::numeric_limits<int64_t>::max();

template <typename T>
void Put(Workspace& workspace, int offset, T value) {
  std::memcpy(workspace.bytes + offset, static_cast<const void*>(&value),
              sizeof(T));
}

[[gnu::noinline]] const Routine* AddRoutine(Interpreter& interpreter,
                                            Frame& frame, const Detail& site) {
  const Executable& executable = interpreter.attempt.executable;
  std::vector<const Value*> values;
  for (Register reg : site.operands) values.push_back(&frame[reg]);
  for (Register reg : site.results) values.push_back(&frame[reg]);
  const auto packed =
      [&](const Instruction& op) -> absl::StatusOr<PackedOperands> {
    const OperandPackings* packings = executable.packings.For(op);
    return packings == nullptr ? PackedOperands() : packings->Get();
  };
  // Many sites may become hot at once, and the run must still be stoppable.
  interpreter.PollSoon();
  return site.native->Add({*frame.function.source, *site.instruction, values,
                           packed, &executable.code_budget});
}

// Null if there is none, which `interpreted_nanos` then count against.
const Routine* FindRoutine(Interpreter& interpreter, Frame& frame,
                           const Detail& site, int64_t interpreted_nanos) {
  const size_t num_operands = site.operands.size();
  const Routine* routine = site.native->Find([&](size_t i) -> const Value& {
    return frame[i < num_operands ? site.operands[i]
                                  : site.results[i - num_operands]];
  });
  if (routine != nullptr || site.native->is_full() ||
      interpreter.attempt.executable.code_budget.is_spent()) [[likely]]
    return routine;
  return site.native->Warm(interpreted_nanos) || native::IsEager()
             ? AddRoutine(interpreter, frame, site)
             : nullptr;
}

// In iterations.
int64_t StretchOf(const Interpreter& interpreter, const Routine& routine) {
  if (native::IsEager()) return 3;
  const double nanos = interpreter.attempt.group.next_timer() == kNever
                           ? kUntimedStretchNanos
                           : kStretchNanos;
  return 1 + static_cast<int64_t>(nanos / routine.nanos);
}

// One visit of the interpreter to a loop's routine.
class LoopCall {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the workspace.
  LoopCall(Interpreter& interpreter, Frame& frame, const Detail& loop,
           const Routine& routine)
      : interpreter_(interpreter),
        frame_(frame),
        loop_(loop),
        routine_(routine),
        counter_(frame[frame.function.serial_loops[loop.serial_loop].counter]),
        control_(*new (workspace_.bytes) Control),
        stretch_(StretchOf(interpreter, routine)) {}

  NativeOutcome Run(Value& wait) {
    if (!PassValues()) {
      // The interpreter's first write makes a copy that the loop owns.
      wait.set_scalar_bits(native::IsEager() ? 0 : kIterationsPerLook);
      return NativeOutcome::kLeftToInterpreter;
    }
    const auto first = static_cast<int64_t>(counter_.scalar_bits());
    const int64_t began = interpreter_.observer == nullptr
                              ? 0
                              : interpreter_.attempt.scheduler.Now();
    const int64_t stalled_before = interpreter_.nanos_stalled;
    control_.next = first;
    NativeOutcome outcome = NativeOutcome::kLeftToInterpreter;
    while (RunStretch(outcome)) {
    }
    const int64_t trips = control_.next - first;
    if (outcome == NativeOutcome::kAborted || (trips > 0 && !TakeValuesBack()))
      return NativeOutcome::kAborted;
    const bool has_ended = outcome == NativeOutcome::kDone;
    counter_.set_scalar_bits(control_.next - (has_ended ? 1 : 0));
    wait.set_scalar_bits(
        has_ended || native::IsEager() ? 0 : kRestFactor * stretch_);
    if (interpreter_.observer != nullptr && trips > 0) [[unlikely]] {
      interpreter_.observer->OnNativeTrips(
          loop_.index, trips,
          interpreter_.attempt.scheduler.Now() - began -
              (interpreter_.nanos_stalled - stalled_before));
    }
    return outcome;
  }

 private:
  template <typename Visit>
  void ForEachPort(Visit visit) {
    for (size_t i = 0; i < routine_.ports.size(); ++i)
      visit(routine_.ports[i], frame_[loop_.operands[i]]);
  }

  // Returns whether the routine may write its buffers.
  bool PassValues() {
    bool may_write = true;
    ForEachPort([&](const Port& port, const Value& value) {
      if (port.kind == Kind::kCopy || port.kind == Kind::kCarried) {
        std::copy_n(value.data<std::byte>(), port.bytes,
                    workspace_.bytes + port.offset);
      } else if (port.kind == Kind::kPointer || port.kind == Kind::kBuffer) {
        may_write &= port.kind != Kind::kBuffer || value.is_writable();
        Put(workspace_, port.offset, value.data());
        if (port.open_axis >= 0)
          Put(workspace_, port.length_offset, value.shape()[port.open_axis]);
      }
    });
    return may_write;
  }

  // Returns whether another should follow.
  bool RunStretch(NativeOutcome& outcome) {
    int64_t most = stretch_;
    ForEachPort([&](const Port& port, Value& list) {
      if (port.kind != Kind::kList) return;
      const SpareRows spare =
          ListSpareRows(list, port.shape, port.rows_per_iteration,
                        interpreter_.attempt.budget);
      most = std::min(most, spare.count / port.rows_per_iteration);
      Put(workspace_, port.offset, spare.data);
    });
    if (most == 0) return false;
    constexpr auto kFuel = static_cast<int64_t>(kStretchNanos);
    const int64_t first = control_.next;
    control_ = {.next = first, .limit = first + most, .fuel = kFuel};
    const bool has_run = routine_.code->Run(workspace_);
    const int64_t trips = has_run ? control_.next - first : most;
    if (has_run) {
      ForEachPort([&](const Port& port, Value& list) {
        if (port.kind == Kind::kList)
          ListAdoptRows(list, trips * port.rows_per_iteration);
      });
      interpreter_.num_iterations += control_.inner_iterations;
      if (control_.is_paused == 0) outcome = NativeOutcome::kDone;
      if (native::IsEager()) native::NoteEagerSuccess();
    } else if (routine_.log_offset != 0) {
      native::Buffers::Undo(workspace_.bytes + routine_.log_offset);
    }
    const double nanos = static_cast<double>(trips) * routine_.nanos +
                         static_cast<double>(kFuel - control_.fuel);
    if (!interpreter_.Spend(kEntryNanos + static_cast<int32_t>(nanos)))
      outcome = NativeOutcome::kAborted;
    return has_run && outcome == NativeOutcome::kLeftToInterpreter;
  }

  bool TakeValuesBack() {
    absl::Status status;
    ForEachPort([&](const Port& port, Value& value) {
      if (port.kind != Kind::kCarried || !status.ok()) return;
      if (!value.is_writable())
        status =
            value.Reset(port.dtype, port.shape, interpreter_.attempt.budget);
      if (status.ok()) {
        std::copy_n(workspace_.bytes + port.offset, port.bytes,
                    value.mutable_data<std::byte>());
      }
    });
    if (status.ok()) return true;
    frame_.at = &loop_;
    return interpreter_.Fail(status);
  }

  Workspace workspace_;
  Interpreter& interpreter_;
  Frame& frame_;
  const Detail& loop_;
  const Routine& routine_;
  Value& counter_;
  Control& control_;
  const int64_t stretch_;
};

// On the rows from `first` up to `end`, if the routine takes groups of them.
// Unless it is null, `result` stands for the op's only one.
bool RunOp(const Routine& routine, Frame& frame, const Detail& op,
           const void* result, int64_t first, int64_t end) {
  Workspace workspace;
  new (workspace.bytes) Control{.next = first, .limit = end};
  const Port* port = routine.ports.data();
  for (Register reg : op.operands)
    Put(workspace, port++->offset, frame[reg].data());
  for (Register reg : op.results)
    Put(workspace, port++->offset,
        result != nullptr ? result : frame[reg].data());
  return routine.code->Run(workspace);
}

NativeOutcome OutcomeOf(bool has_run, const Detail& op) {
  if (!native::IsEager() && !has_run)
    op.native->calls_to_rest.store(kRestFactor, std::memory_order_relaxed);
  if (native::IsEager() && has_run) native::NoteEagerSuccess();
  return has_run ? NativeOutcome::kDone : NativeOutcome::kLeftToInterpreter;
}

NativeOutcome FailAt(Interpreter& interpreter, Frame& frame, const Detail& op,
                     const absl::Status& error) {
  frame.at = &op;
  interpreter.Fail(error);
  return NativeOutcome::kAborted;
}

// The rows that all the operands that have any agree on, or else 0. The results
// have as many.
int64_t CommonRows(const Routine& routine, Frame& frame, const Detail& op) {
  int64_t rows = kUnknownDim;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    if (routine.ports[i].open_axis < 0) continue;
    const int64_t its = frame[op.operands[i]].shape()[0];
    rows = rows == kUnknownDim || rows == its ? its : 0;
  }
  return rows > 0 && rows <= Routine::kMostRows ? rows : 0;
}

NativeOutcome RunInTiles(Interpreter& interpreter, Frame& frame,
                         const Detail& op, const Routine& routine, int64_t rows,
                         const void* result) {
  const int64_t tile_rows =
      routine.group_rows *
      (1 + static_cast<int64_t>(kStretchNanos / routine.nanos));
  const int64_t tiles = rows / tile_rows;
  if (tiles <= 1)
    return OutcomeOf(RunOp(routine, frame, op, result, 0, rows), op);
  std::atomic<bool> has_run = true;
  const absl::Status status = interpreter.ParallelFor(tiles, [&](int64_t tile) {
    if (has_run.load(std::memory_order_relaxed) &&
        !RunOp(routine, frame, op, result, tile * tile_rows,
               tile + 1 == tiles ? rows : (tile + 1) * tile_rows))
      has_run.store(false, std::memory_order_relaxed);
  });
  return status.ok() ? OutcomeOf(has_run.load(std::memory_order_relaxed), op)
                     : FailAt(interpreter, frame, op, status);
}

NativeOutcome RunIntoResults(Interpreter& interpreter, Frame& frame,
                             const Detail& op, const Routine& routine,
                             int64_t rows) {
  const Port* port = &routine.ports[op.operands.size()];
  for (Register reg : op.results) {
    Shape shape = port->shape;
    shape[0] = rows;
    const absl::Status status =
        frame[reg].Reset(port++->dtype, shape, interpreter.attempt.budget);
    if (!status.ok()) return FailAt(interpreter, frame, op, status);
  }
  return RunInTiles(interpreter, frame, op, routine, rows, nullptr);
}

NativeOutcome RunIntoList(Interpreter& interpreter, Frame& frame,
                          const Detail& op, const Routine& routine,
                          int64_t rows) {
  const Detail& push = frame.function.details[op.push];
  Value& list = frame[push.operands[0]];
  const SpareRows spare =
      ListSpareRows(list, routine.ports.back().shape.WithoutAxis(0), rows,
                    interpreter.attempt.budget);
  if (spare.count < rows)
    return RunIntoResults(interpreter, frame, op, routine, rows);
  const NativeOutcome outcome =
      RunInTiles(interpreter, frame, op, routine, rows, spare.data);
  if (outcome != NativeOutcome::kDone) return outcome;
  ListAdoptRows(list, rows);
  frame[push.results[0]] = std::move(list);
  return NativeOutcome::kPushed;
}

}  // namespace

NativeOutcome RunNativeLoop(Interpreter& interpreter, Frame& frame,
                            const Detail& loop, Value& wait) {
  if (!interpreter.attempt.options.uses_native_code) {
    wait.set_scalar_bits(kForever);
    return NativeOutcome::kLeftToInterpreter;
  }
  const Routine* routine = FindRoutine(
      interpreter, frame, loop, kIterationsPerLook * loop.iteration_nanos);
  if (routine != nullptr && routine->code != nullptr) [[likely]]
    return LoopCall(interpreter, frame, loop, *routine).Run(wait);
  if (!interpreter.Spend(0)) return NativeOutcome::kAborted;
  const bool may_change = routine == nullptr && !loop.native->is_full();
  wait.set_scalar_bits(native::IsEager() ? 0
                       : may_change      ? kIterationsPerLook
                                         : kRestFactor * kIterationsPerLook);
  return NativeOutcome::kLeftToInterpreter;
}

NativeOutcome RunNativeOp(Interpreter& interpreter, Frame& frame,
                          const Detail& op) {
  if (!interpreter.attempt.options.uses_native_code)
    return NativeOutcome::kLeftToInterpreter;
  const Routine* routine =
      FindRoutine(interpreter, frame, op, interpreter.op_cost);
  if (routine == nullptr || routine->code == nullptr)
    return NativeOutcome::kLeftToInterpreter;
  std::atomic<int32_t>& calls_to_rest = op.native->calls_to_rest;
  if (const int32_t left = calls_to_rest.load(std::memory_order_relaxed);
      left > 0) [[unlikely]] {
    calls_to_rest.store(left - 1, std::memory_order_relaxed);
    return NativeOutcome::kLeftToInterpreter;
  }

  if (routine->group_rows == 0)
    return OutcomeOf(RunOp(*routine, frame, op, nullptr, 0, 0), op);
  const int64_t rows = CommonRows(*routine, frame, op);
  return rows < routine->group_rows
             ? NativeOutcome::kLeftToInterpreter
             : RunInTiles(interpreter, frame, op, *routine, rows, nullptr);
}

NativeOutcome RunNativeRows(Interpreter& interpreter, Frame& frame,
                            const Detail& op) {
  const Routine* const routine = op.native->FindForRows(
      op.operands.size(),
      [&](size_t i) -> const Value& { return frame[op.operands[i]]; });
  if (routine == nullptr || !interpreter.attempt.options.uses_native_code ||
      op.native->calls_to_rest.load(std::memory_order_relaxed) > 0)
    return NativeOutcome::kLeftToInterpreter;
  const int64_t rows = CommonRows(*routine, frame, op);
  const int64_t groups = rows / routine->group_rows;
  if (groups == 0) return NativeOutcome::kLeftToInterpreter;
  const auto nanos = static_cast<int32_t>(std::min(
      kEntryNanos + static_cast<double>(groups) * routine->nanos, 1e9));
  if (!interpreter.Spend(nanos)) return NativeOutcome::kAborted;
  interpreter.op_cost = nanos;
  const NativeOutcome outcome = (op.push >= 0 ? RunIntoList : RunIntoResults)(
      interpreter, frame, op, *routine, rows);
  if (outcome == NativeOutcome::kDone || outcome == NativeOutcome::kPushed) {
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (op.is_last_use[i]) Recycle(frame[op.operands[i]]);
    }
  }
  return outcome;
}

}  // namespace mlrt::internal
