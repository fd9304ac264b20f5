#include "tools/serve/sequences.h"

#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/status.h"
#include "tools/serve/log.h"

namespace mlrt::serve {
namespace {

// How often the deadlines and cancellations of waiting turns are read.
constexpr absl::Duration kWatchInterval = absl::Milliseconds(5);

}  // namespace

Sequence::Sequence(std::shared_ptr<const Version> version,
                   const Runtime& runtime, EventLoop& loop)
    : version_(std::move(version)),
      loop_(loop),
      session_(runtime, version_->program),
      state_(version_->initial_state) {}

void Sequence::Start(Values inputs, const RunOptions& options,
                     RunCallback done) {
  Turn turn = {std::move(inputs), options, std::move(done), Now()};
  {
    absl::MutexLock lock(mutex_);
    if (std::exchange(is_running_, true)) {
      waiting_.push_back(std::move(turn));
      if (!std::exchange(is_watching_, true))
        loop_.Post([self = shared_from_this()] { self->WatchWaiting(); },
                   kWatchInterval);
      return;
    }
  }
  Run(std::move(turn));
}

void Sequence::Run(Turn turn) {
  const absl::Duration waited = Now() - turn.arrival;
  turn.options.timeout -= waited;
  session_.Start(WithDefaults(std::move(turn.inputs), state_), turn.options,
                 [self = shared_from_this(), done = std::move(turn.done),
                  stats = turn.options.stats,
                  waited](const absl::StatusOr<Values>& outputs) {
                   if (stats != nullptr) stats->queue_time += waited;
                   done(outputs);  // First, so that answers keep their order.
                   self->EndTurn(outputs);
                 });
}

void Sequence::EndTurn(const absl::StatusOr<Values>& outputs) {
  const std::vector<StateTensor>& names = version_->config.sequences.state;
  for (size_t i = 0; outputs.ok() && i < names.size(); ++i) {
    if (const Tensor* next = FindTensor(*outputs, names[i].output))
      state_[i].value = *next;
  }
  absl::ReleasableMutexLock lock(mutex_);
  last_used_ = Now();
  is_running_ = !waiting_.empty();
  if (!is_running_) return;
  Turn next = std::move(waiting_.front());
  waiting_.pop_front();
  lock.Release();
  Run(std::move(next));
}

void Sequence::WatchWaiting() {
  std::list<Turn> stopped;
  const auto is_cancelled = [](const Turn& turn) {
    return turn.options.cancellation && turn.options.cancellation->cancelled();
  };
  {
    absl::MutexLock lock(mutex_);
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      const auto turn = next++;
      if (is_cancelled(*turn) || Now() - turn->arrival >= turn->options.timeout)
        stopped.splice(stopped.end(), waiting_, turn);
    }
    is_watching_ = !waiting_.empty();
    if (is_watching_)
      loop_.Post([self = shared_from_this()] { self->WatchWaiting(); },
                 kWatchInterval);
  }
  for (const Turn& turn : stopped) {
    if (turn.options.stats != nullptr)
      turn.options.stats->queue_time = Now() - turn.arrival;
    turn.done(
        is_cancelled(turn)
            ? absl::CancelledError("the request was cancelled")
            : absl::DeadlineExceededError("the deadline passed while an "
                                          "earlier request had the sequence"));
  }
}

bool Sequence::has_expired() const {
  absl::MutexLock lock(mutex_);
  return !is_running_ &&
         Now() - last_used_ >= version_->config.sequences.idle_timeout;
}

absl::StatusOr<std::shared_ptr<Sequence>> SequenceTable::Join(
    const InferRequest& request, const std::shared_ptr<const Version>& current,
    const std::function<absl::Status(const Version&)>& check) {
  absl::MutexLock lock(mutex_);
  auto entry = open_.find(request.sequence_id);
  if (request.sequence_start) {
    MLRT_RETURN_IF_ERROR(check(*current));
    if (entry == open_.end()) {
      if (std::ssize(open_) >= current->config.sequences.max_sequences)
        return absl::UnavailableError(absl::StrCat(
            "the model has its limit of ", open_.size(), " open sequences"));
      entry = open_.emplace(request.sequence_id, nullptr).first;
      metrics_.AddSequences(1);
    }
    entry->second = std::make_shared<Sequence>(current, runtime_, loop_);
  } else if (entry == open_.end() || entry->second->has_expired()) {
    return internal::Invalid("sequence '", request.sequence_id,
                             "' is not open: it needs sequence_start, has "
                             "ended, or was idle for too long");
  } else {
    MLRT_RETURN_IF_ERROR(check(*entry->second->version()));
  }
  std::shared_ptr<Sequence> sequence = entry->second;
  if (request.sequence_end) {
    open_.erase(entry);
    metrics_.AddSequences(-1);
  }
  return sequence;
}

void SequenceTable::DropExpired() {
  absl::MutexLock lock(mutex_);
  std::erase_if(open_, [&](const auto& entry) {
    const auto& [id, sequence] = entry;
    if (!sequence->has_expired()) return false;
    LogSparingly("sequence_expired",
                 {{"model", sequence->version()->model}, {"sequence_id", id}});
    metrics_.AddSequences(-1);
    return true;
  });
}

void SequenceTable::DropAll() {
  absl::MutexLock lock(mutex_);
  metrics_.AddSequences(-static_cast<int>(open_.size()));
  open_.clear();
}

}  // namespace mlrt::serve
