#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "runtime/base/status.h"
#include "runtime/exec/parallel_loop.h"
#include "runtime/exec/steps.h"
#include "runtime/value/list.h"

namespace mlrt::internal {

// Where the iterations of one chunk put their elements of a collected flow.
struct Collector {
  Value list;
  int64_t target_size = 0;  // Of the list that `list_set` writes to.
};

namespace {

// Less remaining work than this is not worth another thread's start.
constexpr int64_t kLeastSharedNanos = 15'000;
// A claim costs about 100 ns, so chunks of this length spend 0.5% on claims.
constexpr int64_t kChunkNanos = 20'000;
constexpr int64_t kFastestChunkGrowth = 8;

class Pmap final : public ParallelLoop {
 public:
  Pmap(Interpreter& starter, Frame& frame, const Detail& loop, int64_t count)
      : ParallelLoop(starter, frame, loop, count),
        count_(count),
        head_(carried_.size()) {
    claims_singly_ = body_.has_effects;
    for (int i = 0; i < num_flows(); ++i) claims_singly_ |= !IsCollected(i);
  }

  // The calling fiber is the first runner, and then waits for the others.
  bool RunToEnd(Interpreter& interpreter, Frame& frame,
                const Detail& loop) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (absl::Status status = StartCollecting(); !status.ok())
      return interpreter.Fail(status);
    const absl::StatusOr<Frame*> first_frame = run_.AcquireFrame(body_);
    if (!first_frame.ok()) return interpreter.Fail(first_frame.status());
    BeRunner(interpreter, **first_frame);
    interpreter.Wait(finished_);
    if (is_aborted_) return false;

    interpreter.strand->FollowOn(not_before_);
    if (body_.has_effects) interpreter.strand->turn = std::move(turn_);
    for (int i = 0; i < num_flows(); ++i) {
      Value& result = frame[loop.results[i]];
      if (!IsCollected(i)) {
        if (!interpreter.Await(std::move(carried_[i]), result)) return false;
      } else if (absl::Status status = FinishCollecting(i, result);
                 !status.ok()) {
        return interpreter.Fail(status);
      }
    }
    return true;
  }

 private:
  using Collectors = absl::InlinedVector<Collector, 2>;
  struct Chunk {
    int64_t end;
    Collectors collectors;
  };

  int num_flows() const { return static_cast<int>(carried_.size()); }
  ListRole RoleOf(int flow) const { return body_.collected_flows[flow]; }
  bool IsCollected(int flow) const { return RoleOf(flow) != ListRole::kNone; }

  bool OverlapPays(int64_t nanos_per_iteration) const override {
    const double remaining = static_cast<double>(limit_ - next_) *
                             std::max<int64_t>(nanos_per_iteration, 1);
    // Iterations that are claimed singly each pay for a hand-over.
    return remaining >= kLeastSharedNanos &&
           (!claims_singly_ || nanos_per_iteration >= 2'000);
  }

  void Serve(Interpreter& interpreter, Frame& frame) override {
    Strand& strand = *interpreter.strand;
    Scheduler& scheduler = run_.scheduler;
    Collectors collectors(num_flows());
    strand.collectors = collectors.data();
    int64_t wanted = 1;
    int64_t chunk_started_at = claims_singly_ ? 0 : scheduler.Now();
    while (true) {
      Cell* next_turn = nullptr;
      int64_t size = 0;
      bool has_spare_thread = false;
      {
        absl::ReleasableMutexLock lock(mutex_);
        if (next_ >= limit_) {
          const bool is_last = Leave();
          lock.Release();
          if (is_last) finished_.Set();
          return;
        }
        // Chunks shrink toward the end, so that uneven items balance.
        const int64_t share = (limit_ - next_) / (2 * scheduler.threads() - 1);
        size = std::max<int64_t>(std::min(wanted, share), 1);
        next_turn = ClaimNext(strand);
        next_ += size - 1;
        for (int i = 0; i < num_flows(); ++i) {
          if (!IsCollected(i)) Link(frame, i, 2 * i);
        }
        has_spare_thread = num_runners_ < scheduler.threads();
      }
      if (is_explicit_ ? has_spare_thread : WantsIdleThread()) Recruit();
      if (!RunChunk(interpreter, frame, size, next_turn, collectors)) Abort();
      if (claims_singly_) continue;
      const int64_t now = scheduler.Now();
      const int64_t nanos =
          std::max<int64_t>(now - std::exchange(chunk_started_at, now), 1);
      wanted = std::min(size * kChunkNanos / nanos, size * kFastestChunkGrowth);
    }
  }

  bool RunChunk(Interpreter& interpreter, Frame& frame, int64_t size,
                Cell* next_turn, Collectors& collectors) {
    Strand& strand = *interpreter.strand;
    const int64_t begin = strand.iteration;
    // A failure here is for memory, so it stops the run, and the first
    // iteration aborts and poisons its promises.
    if (absl::Status status = OpenChunk(begin, size, collectors);
        !status.ok()) {
      interpreter.Fail(status);
    }
    const Slot counter = body_.parameters[2 * num_flows()];
    const Slot index = body_.parameters[2 * num_flows() + 1];
    for (int64_t i = begin; i < begin + size; ++i) {
      strand.iteration = i;
      strand.num_forks = 0;
      frame[counter] = Value::Of(i);
      frame[index] = Value::Of(i);
      if (!interpreter.EndStrand(interpreter.Execute(frame), next_turn))
        return false;
    }
    run_.KeepLatest(not_before_, strand.not_before);
    const absl::Status status = CloseChunk(begin, begin + size, collectors);
    return status.ok() || interpreter.Fail(status);
  }

  // ---- Collected flows. ----
  //
  // The *head* holds the elements of all iterations before `head_end_`. The
  // chunk that starts there adds to it directly. Any other fills lists of its
  // own, which join the head when it gets that far. No iteration waits for
  // another, and no memory is taken for iterations that have not run.

  absl::Status StartCollecting() {
    for (int i = 0; i < num_flows(); ++i) {
      if (RoleOf(i) == ListRole::kSet) {
        head_[i].target_size = ListSize(carried_[i]);
        MLRT_ASSIGN_OR_RETURN(
            head_[i].list, NewList(carried_[i].dtype(), run_.budget, count_));
      } else if (IsCollected(i)) {
        const DType dtype = carried_[i].dtype();
        head_[i].list = std::exchange(carried_[i], Value::Zero(dtype));
        if (ListSize(head_[i].list) > 0) continue;
        const int64_t rows =
            std::min(count_, kMaxElements / fork_.label->step) *
            fork_.label->step;
        MLRT_ASSIGN_OR_RETURN(head_[i].list, NewList(dtype, run_.budget, rows));
      }
    }
    return absl::OkStatus();
  }

  absl::Status OpenChunk(int64_t begin, int64_t size, Collectors& collectors) {
    if (collectors.empty()) return absl::OkStatus();
    {
      absl::MutexLock lock(head_mutex_);
      if (begin == head_end_) {
        std::move(head_.begin(), head_.end(), collectors.begin());
        return absl::OkStatus();
      }
    }
    for (int i = 0; i < num_flows(); ++i) {
      if (!IsCollected(i)) continue;
      if (RoleOf(i) == ListRole::kSet)
        collectors[i].target_size = ListSize(carried_[i]);
      MLRT_ASSIGN_OR_RETURN(
          collectors[i].list,
          NewList(carried_[i].dtype(), run_.budget, size > 1 ? size : 0));
    }
    return absl::OkStatus();
  }

  absl::Status CloseChunk(int64_t begin, int64_t end, Collectors& collectors) {
    if (collectors.empty()) return absl::OkStatus();
    absl::MutexLock lock(head_mutex_);
    if (begin != head_end_) {
      Chunk& chunk = early_chunks_[begin] = {end, Collectors(num_flows())};
      std::move(collectors.begin(), collectors.end(), chunk.collectors.begin());
      return absl::OkStatus();
    }
    MLRT_RETURN_IF_ERROR(JoinHead(end, collectors));
    while (!early_chunks_.empty() &&
           early_chunks_.begin()->first == head_end_) {
      Chunk& chunk = early_chunks_.begin()->second;
      MLRT_RETURN_IF_ERROR(JoinHead(chunk.end, chunk.collectors));
      early_chunks_.erase(early_chunks_.begin());
    }
    return absl::OkStatus();
  }

  absl::Status JoinHead(int64_t end, Collectors& collectors) {
    for (int i = 0; i < num_flows(); ++i) {
      if (!IsCollected(i)) continue;
      Value part = std::move(collectors[i].list);
      if (head_[i].list.is_none()) {
        head_[i].list = std::move(part);
      } else {
        MLRT_RETURN_IF_ERROR(ListPushAll(head_[i].list, part, run_.budget));
      }
    }
    head_end_ = end;
    return absl::OkStatus();
  }

  absl::Status FinishCollecting(int flow, Value& result) {
    Value& elements = head_[flow].list;
    if (RoleOf(flow) != ListRole::kSet || head_[flow].target_size == count_) {
      result = std::move(elements);
      return absl::OkStatus();
    }
    result = std::move(carried_[flow]);
    for (int64_t i = 0; i < count_; ++i) {
      MLRT_ASSIGN_OR_RETURN(const Value element,
                            ListGet(elements, i, run_.budget));
      MLRT_RETURN_IF_ERROR(ListSet(result, i, element, run_.budget));
    }
    return absl::OkStatus();
  }

  const int64_t count_;
  bool claims_singly_;
  Event finished_;

  absl::Mutex head_mutex_;
  Collectors head_;
  int64_t head_end_ = 0;
  std::map<int64_t, Chunk> early_chunks_;  // By their first iterations.
};

}  // namespace

bool PmapStep(Interpreter& interpreter, Frame& frame, const Detail& detail) {
  const int64_t count = *frame[detail.operands[0]].data<int64_t>();
  if (count > 0)
    return Pmap(interpreter, frame, detail, count)
        .RunToEnd(interpreter, frame, detail);
  for (size_t i = 1; i < detail.operands.size(); ++i) {
    Value operand = frame.Take(detail, i);
    if (i <= detail.results.size())
      frame[detail.results[i - 1]] = std::move(operand);
  }
  return true;
}

bool CollectStep(Interpreter& interpreter, Frame& frame, const Detail& detail) {
  Collector& collector = interpreter.strand->collectors[detail.index];
  const ListRole role = detail.instruction->op->list_role;
  Value& element = frame[detail.operands.back()];
  absl::Status status;
  if (role == ListRole::kSet) {
    status =
        CheckListIndex(interpreter.strand->iteration, collector.target_size);
  }
  if (status.ok()) {
    const auto push = role == ListRole::kPushRows ? ListPushRows : ListPush;
    status = push(collector.list, element, interpreter.run.budget);
  }
  if (detail.is_last_use.back()) Recycle(element);
  return status.ok() || interpreter.Fail(status);
}

}  // namespace mlrt::internal
