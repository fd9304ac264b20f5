// `call`, `async`, promises and variables.

#include <cstddef>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "runtime/exec/interpreter.h"
#include "runtime/exec/meter.h"
#include "runtime/exec/steps.h"
#include "runtime/fiber/pooled.h"

namespace mlrt::internal {
namespace {

void PassArguments(Frame& caller, const Detail& call, Frame& callee) {
  for (size_t i = 0; i < call.operands.size(); ++i) {
    callee[callee.function.parameters[i]] = caller.Take(call, i);
  }
}

// A strand on a fiber of its own, which sets promises as it ends.
class Child : public Task, public Pooled {
 public:
  // Starts `child` on this thread. Its fiber's first wait, or an idle thread
  // after it has run for a while, lets the parent go on.
  static bool Start(Interpreter& parent, std::unique_ptr<Child> child) {
    const absl::StatusOr<Fiber*> fiber = parent.run.job.NewFiber(*child);
    if (!fiber.ok()) return parent.Fail(fiber.status());
    parent.AddChild();
    // RunOn() deletes it.
    child.release();  // NOLINT(bugprone-unused-return-value)
    return parent.RunInline(**fiber);
  }

  explicit Child(Interpreter& parent)
      : run_(parent.run), fork_(*parent.strand) {}
  virtual ~Child() {
    PoisonPromises();
    if (next_turn != nullptr) next_turn->Poison();
  }

  void RunOn(Fiber& fiber) final {
    Strand& parent = fork_.parent;
    Strand strand(fork_);
    strand.turn = std::move(turn);
    Interpreter interpreter(run_, fiber, strand);
    const Meter::Scope metering(interpreter);
    const bool ok = Work(interpreter);
    PoisonPromises();
    interpreter.EndStrand(ok, std::exchange(next_turn, nullptr));
    delete this;
    Interpreter::ChildFinished(parent);
  }

  absl::InlinedVector<Cell*, 2> promises;
  Value turn;
  Cell* next_turn = nullptr;

 protected:
  // Clears `promises` if it sets them.
  virtual bool Work(Interpreter& interpreter) = 0;

  Run& run_;

 private:
  void PoisonPromises() {
    for (Cell* promise : promises) promise->Poison();
    promises.clear();
  }

  const Fork fork_;
};

class AsyncFunction final : public Child {
 public:
  AsyncFunction(Interpreter& parent, Frame& frame)
      : Child(parent), frame_(frame) {}
  ~AsyncFunction() override {
    if (!has_started_) frame_.Abort();
    run_.ReleaseFrame(&frame_);
  }

 private:
  bool Work(Interpreter& interpreter) override {
    has_started_ = true;
    if (!interpreter.Execute(frame_)) return false;
    const Detail& results = frame_.function.results;
    for (size_t i = 0; i < promises.size(); ++i) {
      interpreter.Fulfil(*promises[i], i < results.operands.size()
                                           ? frame_.Take(results, i)
                                           : Value());
    }
    promises.clear();
    return true;
  }

  Frame& frame_;
  bool has_started_ = false;
};

// As a child, it keeps its strand unfinished until the value has come. So a
// loop that only forwards cannot run ahead of its window.
class Forwarder final : public Child {
 public:
  Forwarder(Interpreter& parent, const Detail& detail, Value future)
      : Child(parent), detail_(detail), future_(std::move(future)) {}

 private:
  bool Work(Interpreter& interpreter) override {
    interpreter.strand->forward = &detail_;
    Value value;
    if (!interpreter.Await(std::move(future_), value)) return false;
    interpreter.Fulfil(*promises[0], std::move(value));
    promises.clear();
    return true;
  }

  const Detail& detail_;
  Value future_;
};

}  // namespace

bool CallStep(Interpreter& interpreter, Frame& frame, const Detail& detail) {
  const absl::StatusOr<Frame*> acquired =
      interpreter.run.AcquireFrame(*detail.callee);
  if (!acquired.ok()) return interpreter.Fail(acquired.status());
  Frame& callee = **acquired;
  PassArguments(frame, detail, callee);
  ++interpreter.strand->depth;
  const bool ok = interpreter.Execute(callee);
  --interpreter.strand->depth;
  for (size_t i = 0; ok && i < detail.results.size(); ++i) {
    frame[detail.results[i]] = callee.Take(callee.function.results, i);
  }
  interpreter.run.ReleaseFrame(&callee);
  return ok;
}

bool AsyncStep(Interpreter& interpreter, Frame& frame, const Detail& detail) {
  const absl::StatusOr<Frame*> callee =
      interpreter.run.AcquireFrame(*detail.callee);
  if (!callee.ok()) return interpreter.Fail(callee.status());
  PassArguments(frame, detail, **callee);
  auto child = std::make_unique<AsyncFunction>(interpreter, **callee);
  for (Slot slot : detail.results) {
    frame[slot] = child->promises.emplace_back(new Cell)->AsFuture();
  }
  if (detail.callee->has_effects) {
    child->next_turn = new Cell;
    child->turn =
        std::exchange(interpreter.strand->turn, child->next_turn->AsFuture());
  }
  return Child::Start(interpreter, std::move(child));
}

bool PromiseStep(Interpreter&, Frame& frame, const Detail& detail) {
  auto* cell = new Cell;
  frame[detail.results[0]] = cell->AsPromise();
  frame[detail.results[1]] = cell->AsFuture();
  return true;
}

bool ForwardStep(Interpreter& interpreter, Frame& frame, const Detail& detail) {
  Value future = frame.Take(detail, 1);
  if (Cell::Of(future)->ready.is_set()) {
    Value value;
    if (!interpreter.Await(std::move(future), value)) return false;
    interpreter.Fulfil(*Cell::Of(frame.Take(detail, 0)), std::move(value));
    return true;
  }
  auto child =
      std::make_unique<Forwarder>(interpreter, detail, std::move(future));
  child->promises.push_back(Cell::Of(frame.Take(detail, 0)));
  return Child::Start(interpreter, std::move(child));
}

bool VariableStep(Interpreter& interpreter, Frame& frame,
                  const Detail& detail) {
  Run& run = interpreter.run;
  if (run.executable.variable_is_assigned[detail.index] &&
      !interpreter.AwaitTurn())
    return false;
  if (detail.results.empty()) {
    run.variables[detail.index] = frame.Take(detail, 0);
  } else {
    frame[detail.results[0]] = run.variables[detail.index];
  }
  return true;
}

bool CountIterationsStep(Interpreter& interpreter, Frame& frame,
                         const Detail& detail) {
  const Slot counter = frame.function.serial_loops[detail.serial_loop].counter;
  interpreter.num_iterations +=
      static_cast<int64_t>(frame[counter].scalar_bits()) + 1;
  return true;
}

bool FailStep(Interpreter& interpreter, Frame&, const Detail& detail) {
  return interpreter.Fail(detail.error);
}

}  // namespace mlrt::internal
