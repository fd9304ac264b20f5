// `call`, `async`, promises and variables.

#include <cstddef>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "runtime/fiber/pooled.h"
#include "runtime/interpreter/handlers.h"
#include "runtime/interpreter/interpreter.h"

namespace mlrt::internal {
namespace {

void PassArguments(Frame& caller, const Detail& call, Frame& callee) {
  for (size_t i = 0; i < call.operands.size(); ++i) {
    callee[callee.function.parameters[i]] = caller.Take(call, i);
  }
}

// A logical thread on a fiber of its own, which sets promises as it ends.
class Child : public Task, public Pooled {
 public:
  // Starts `child` on this thread. Its fiber's first wait, or an idle thread
  // after it has run for a while, lets the parent go on.
  static bool Start(Interpreter& parent, std::unique_ptr<Child> child) {
    const absl::StatusOr<Fiber*> fiber = parent.attempt.group.NewFiber(*child);
    if (!fiber.ok()) return parent.Fail(fiber.status());
    parent.AddChild();
    // RunOn() deletes it.
    child.release();  // NOLINT(bugprone-unused-return-value)
    return parent.RunInline(**fiber);
  }

  explicit Child(Interpreter& parent)
      : attempt_(parent.attempt),
        extensions_(parent.extensions),
        fork_(*parent.logical_thread) {}
  virtual ~Child() {
    PoisonPromises();
    if (next_token != nullptr) next_token->Poison();
  }

  void RunOn(Fiber& fiber) final {
    LogicalThread& parent = fork_.parent;
    LogicalThread logical_thread(fork_);
    logical_thread.effect_token = std::move(effect_token);
    Interpreter interpreter(attempt_, extensions_, fiber, logical_thread);
    const auto observer = interpreter.Observe();
    const bool ok = Work(interpreter);
    PoisonPromises();
    interpreter.EndLogicalThread(ok, std::exchange(next_token, nullptr));
    delete this;
    Interpreter::ChildFinished(parent);
  }

  absl::InlinedVector<FutureState*, 2> promises;
  Value effect_token;
  FutureState* next_token = nullptr;

 protected:
  // Clears `promises` if it sets them.
  virtual bool Work(Interpreter& interpreter) = 0;

  Attempt& attempt_;

 private:
  void PoisonPromises() {
    for (FutureState* promise : promises) promise->Poison();
    promises.clear();
  }

  const Extensions& extensions_;
  const Fork fork_;
};

class AsyncFunction final : public Child {
 public:
  AsyncFunction(Interpreter& parent, Frame& frame)
      : Child(parent), frame_(frame) {}
  ~AsyncFunction() override {
    if (!has_started_) frame_.Abort();
    attempt_.ReleaseFrame(&frame_);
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

// As a child, it keeps its logical thread unfinished until the value has come.
// So a loop that only forwards cannot run ahead of its window.
class Forwarder final : public Child {
 public:
  Forwarder(Interpreter& parent, const Detail& detail, Value future)
      : Child(parent), detail_(detail), future_(std::move(future)) {}

 private:
  bool Work(Interpreter& interpreter) override {
    interpreter.logical_thread->forward = &detail_;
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

bool HandleCall(Interpreter& interpreter, Frame& frame, const Detail& detail) {
  const absl::StatusOr<Frame*> acquired =
      interpreter.attempt.AcquireFrame(*detail.callee);
  if (!acquired.ok()) return interpreter.Fail(acquired.status());
  Frame& callee = **acquired;
  PassArguments(frame, detail, callee);
  ++interpreter.logical_thread->depth;
  const bool ok = interpreter.Execute(callee);
  --interpreter.logical_thread->depth;
  for (size_t i = 0; ok && i < detail.results.size(); ++i) {
    frame[detail.results[i]] = callee.Take(callee.function.results, i);
  }
  interpreter.attempt.ReleaseFrame(&callee);
  return ok;
}

bool HandleAsync(Interpreter& interpreter, Frame& frame, const Detail& detail) {
  const absl::StatusOr<Frame*> callee =
      interpreter.attempt.AcquireFrame(*detail.callee);
  if (!callee.ok()) return interpreter.Fail(callee.status());
  PassArguments(frame, detail, **callee);
  auto child = std::make_unique<AsyncFunction>(interpreter, **callee);
  for (Register reg : detail.results) {
    frame[reg] = child->promises.emplace_back(new FutureState)->AsFuture();
  }
  if (detail.callee->has_effects) {
    child->next_token = new FutureState;
    child->effect_token =
        std::exchange(interpreter.logical_thread->effect_token,
                      child->next_token->AsFuture());
  }
  return Child::Start(interpreter, std::move(child));
}

bool HandlePromise(Interpreter&, Frame& frame, const Detail& detail) {
  auto* state = new FutureState;
  frame[detail.results[0]] = state->AsPromise();
  frame[detail.results[1]] = state->AsFuture();
  return true;
}

bool HandleForward(Interpreter& interpreter, Frame& frame,
                   const Detail& detail) {
  Value future = frame.Take(detail, 1);
  if (FutureState::Of(future)->ready.is_set()) {
    Value value;
    if (!interpreter.Await(std::move(future), value)) return false;
    interpreter.Fulfil(*FutureState::Of(frame.Take(detail, 0)),
                       std::move(value));
    return true;
  }
  auto child =
      std::make_unique<Forwarder>(interpreter, detail, std::move(future));
  child->promises.push_back(FutureState::Of(frame.Take(detail, 0)));
  return Child::Start(interpreter, std::move(child));
}

bool HandleVariable(Interpreter& interpreter, Frame& frame,
                    const Detail& detail) {
  Attempt& attempt = interpreter.attempt;
  if (attempt.executable.variable_is_assigned[detail.index] &&
      !interpreter.AwaitEffectToken())
    return false;
  if (detail.results.empty()) {
    attempt.variables[detail.index] = frame.Take(detail, 0);
  } else {
    frame[detail.results[0]] = attempt.variables[detail.index];
  }
  return true;
}

bool HandleCountIterations(Interpreter& interpreter, Frame& frame,
                           const Detail& detail) {
  const Register counter =
      frame.function.serial_loops[detail.serial_loop].counter;
  interpreter.num_iterations +=
      static_cast<int64_t>(frame[counter].scalar_bits()) + 1;
  return true;
}

bool HandleFail(Interpreter& interpreter, Frame&, const Detail& detail) {
  return interpreter.Fail(detail.error);
}

}  // namespace mlrt::internal
