#include <cstdint>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "runtime/base/status.h"
#include "runtime/exec/parallel_loop.h"
#include "runtime/exec/steps.h"
#include "runtime/fiber/pooled.h"

namespace mlrt::internal {
namespace {

class AsyncWhile final : public ParallelLoop, public Pooled {
 public:
  AsyncWhile(Interpreter& starter, Frame& frame, const Detail& loop)
      : ParallelLoop(starter, frame, loop, /*limit=*/1) {}

  // Runs the first iteration inline. The loop deletes itself when it ends.
  static bool Start(Interpreter& starter, Frame& frame, const Detail& detail) {
    auto loop = std::make_unique<AsyncWhile>(starter, frame, detail);
    Run& run = starter.run;
    const absl::StatusOr<Frame*> first_frame = run.AcquireFrame(loop->body_);
    if (!first_frame.ok()) return starter.Fail(first_frame.status());
    const absl::StatusOr<Fiber*> fiber = run.job.NewFiber(*loop);
    if (!fiber.ok()) {
      run.ReleaseFrame(*first_frame);
      return starter.Fail(fiber.status());
    }
    loop->recruit_frame_ = *first_frame;
    for (Slot slot : detail.results)
      frame[slot] = loop->results_.emplace_back(new Cell)->AsFuture();
    if (loop->body_.has_effects) {
      loop->next_turn_ = new Cell;
      starter.strand->turn = loop->next_turn_->AsFuture();
    }
    starter.AddChild();
    loop.release();  // NOLINT(bugprone-unused-return-value)
    return starter.RunInline(**fiber);
  }

 private:
  // The promise of an iteration's predicate. It has no future: the loop itself
  // waits for it.
  struct Predicate : Waiter {
    explicit Predicate(AsyncWhile& loop)
        : Waiter([](Waiter* waiter) {
            auto* self = static_cast<Predicate*>(waiter);
            self->loop.OnPredicate(self->cell);
          }),
          loop(loop) {}

    AsyncWhile& loop;
    Cell cell;
  };

  bool OverlapPays(int64_t nanos_per_iteration) const override {
    return nanos_per_iteration >= kShortestOverlappedIteration;
  }

  void OnPredicate(const Cell& predicate) {
    if (predicate.is_poisoned) return Abort();
    if (predicate.value.num_elements() != 1 || !*predicate.value.data<bool>())
      return;
    {
      absl::MutexLock lock(mutex_);
      if (is_aborted_) return;
      ++limit_;
    }
    if (IsEager() || WantsIdleThread()) Recruit();
  }

  void Serve(Interpreter& interpreter, Frame& frame) override {
    Strand& strand = *interpreter.strand;
    Predicate predicate(*this);
    Lap lap;
    while (true) {
      Cell* next_turn = nullptr;
      {
        absl::MutexLock lock(mutex_);
        if (!GoesOn(interpreter, lap)) {
          // Each iteration sets its predicate before it ends, so the last
          // runner leaves only when the loop is over.
          if (Leave()) break;
          return;
        }
        next_turn = ClaimNext(strand);
        for (int i = 0; i < std::ssize(carried_); ++i)
          Link(frame, i, 1 + 2 * i);
      }
      if (interpreter.meter != nullptr)
        interpreter.meter->BeginIterations(strand.iteration, 1);
      predicate.cell.ready.Reset();
      predicate.cell.ready.AddWaiter(&predicate);
      frame[body_.parameters[0]] = predicate.cell.AsPromise();

      bool ok = interpreter.EndStrand(interpreter.Execute(frame), next_turn) &&
                !predicate.cell.is_poisoned;
      if (ok && predicate.cell.value.num_elements() != 1) {
        ok = interpreter.Fail(Invalid(
            "async_while: the predicate must have one element, not shape ",
            predicate.cell.value.shape()));
      }
      if (!ok) Abort();
      LetEarlierOnesGo(interpreter, lap);
    }
    Finish(interpreter);
  }

  void Finish(Interpreter& interpreter) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    Meter* const meter = interpreter.meter;
    if (meter != nullptr) Record(*meter);
    for (size_t i = 0; i < results_.size(); ++i) {
      Value value;
      if (!is_aborted_ && interpreter.Await(std::move(carried_[i]), value)) {
        if (meter != nullptr) meter->OnSet(*results_[i]);
        results_[i]->Set(std::move(value));
      } else {
        results_[i]->Poison();
      }
    }
    if (next_turn_ != nullptr) {
      is_aborted_ || Cell::Of(turn_)->is_poisoned ? next_turn_->Poison()
                                                  : next_turn_->Set(Value());
    }
    Strand& parent = fork_.parent;
    delete this;
    Interpreter::ChildFinished(parent);
  }

  absl::InlinedVector<Cell*, 4> results_;
  Cell* next_turn_ = nullptr;
};

}  // namespace

bool AsyncWhileStep(Interpreter& interpreter, Frame& frame,
                    const Detail& detail) {
  if (*frame[detail.operands[0]].data<bool>())
    return AsyncWhile::Start(interpreter, frame, detail);
  for (size_t i = 1; i < detail.operands.size(); ++i) {
    Value operand = frame.Take(detail, i);
    if (i > detail.results.size()) continue;
    auto* result = new Cell;
    frame[detail.results[i - 1]] = result->AsFuture();
    result->Set(std::move(operand));
  }
  return true;
}

}  // namespace mlrt::internal
