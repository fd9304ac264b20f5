#include "api/batcher.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "runtime/base/clock.h"
#include "runtime/base/status.h"

namespace mlrt {
inline namespace v1 {
namespace {

using internal::Invalid;
using internal::Now;

constexpr int64_t kLargestBatch = 1 << 20;
// A Cancellation has no callback, so those of pending calls are read this
// often.
constexpr absl::Duration kPollInterval = absl::Milliseconds(5);

// A call with less time than this has none to share.
constexpr absl::Duration kShortestTimeout = absl::Milliseconds(1);

struct Call {
  Values inputs;
  RunOptions options;
  RunCallback done;
  absl::Time arrival;
  int64_t rows = 0;
  std::atomic<bool> is_answered = false;  // Two runs may race to answer it.

  bool cancelled() const {
    return options.cancellation && options.cancellation->cancelled();
  }
  bool is_over() const { return is_answered || cancelled(); }
};
using CallPtr = std::shared_ptr<Call>;

struct Batch {
  std::vector<CallPtr> calls;
  // When it must run, and once it runs, when its calls must get twins.
  absl::Time due = absl::InfiniteFuture();
  // One call's input may make a loop endless. So when a batch is in doubt, each
  // call also runs in a *twin* batch of its own, and the first answer counts.
  bool is_twin = false;
  bool has_twins = false;
  Cancellation stop;
  RunStats stats;

  // Whether the timer stops it, in place of a call's own cancellation.
  bool is_watched() const { return is_twin || calls.size() > 1; }
  int64_t rows() const {
    int64_t sum = 0;
    for (const CallPtr& call : calls) sum += call->rows;
    return sum;
  }
  bool is_due(absl::Time now) const {
    return now >= due || std::ranges::any_of(calls, &Call::cancelled);
  }
};
using BatchPtr = std::shared_ptr<Batch>;

BatchPtr Alone(const CallPtr& call, bool is_twin = false) {
  return std::make_shared<Batch>(Batch{.calls = {call}, .is_twin = is_twin});
}

bool MayHaveRows(const Port& port) {
  return !port.shape || (!port.shape->empty() && port.shape->front() < 0);
}

bool HasRows(const Port& port, const Tensor& tensor) {
  return MayHaveRows(port) && !tensor.shape().empty();
}

std::vector<int64_t> ShapeWithRows(const Tensor& tensor, int64_t rows) {
  std::vector<int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  shape[0] = rows;
  return shape;
}

// Counts the rows of `call`. Returns what the calls of its batch have in
// common.
absl::StatusOr<std::string> Classify(const Program& program, Call& call) {
  MLRT_RETURN_IF_ERROR(program.CheckInputs(call.inputs));
  std::string key;
  const Port* counted = nullptr;
  for (const Port& port : program.inputs()) {
    const Tensor* tensor = FindTensor(call.inputs, port.name);
    if (tensor == nullptr) {
      key += "none;";
    } else if (!HasRows(port, *tensor)) {
      absl::StrAppend(&key, "equal ", absl::StrJoin(tensor->shape(), ","), ";");
      key.append(static_cast<const char*>(tensor->data()), tensor->num_bytes());
    } else if (counted != nullptr && tensor->shape()[0] != call.rows) {
      return Invalid("input '", port.name, "' has ", tensor->shape()[0],
                     " row(s), but '", counted->name, "' has ", call.rows,
                     ": batched inputs need as many each");
    } else {
      counted = &port;
      call.rows = tensor->shape()[0];
      absl::StrAppend(&key, "rows ",
                      absl::StrJoin(tensor->shape().subspan(1), ","), ";");
    }
  }
  if (counted == nullptr) return Invalid("no input has rows to batch");
  return key;
}

// Input `name` of all the calls, padded to `rows`.
absl::StatusOr<Tensor> Join(const Batch& batch, const std::string& name,
                            int64_t rows) {
  const Tensor& first = *FindTensor(batch.calls[0]->inputs, name);
  if (first.shape()[0] == rows) return first;
  const size_t row_bytes = first.num_bytes() / first.shape()[0];
  const std::shared_ptr<char[]> bytes(
      new (std::nothrow) char[rows * row_bytes]);
  if (bytes == nullptr)
    return absl::ResourceExhaustedError("out of memory for a batch");
  char* end = bytes.get();
  for (const CallPtr& call : batch.calls) {
    const Tensor& part = *FindTensor(call->inputs, name);
    end = std::copy_n(static_cast<const char*>(part.data()), part.num_bytes(),
                      end);
  }
  for (int64_t row = batch.rows(); row < rows; ++row)
    end = std::copy_n(bytes.get(), row_bytes, end);
  return Tensor::Borrow(first.dtype(), ShapeWithRows(first, rows), bytes.get(),
                        bytes);
}

// The run that loses a race outlasts the answer, and so what the caller lent.
// So calls that share a batch swap their input `name` for a part of `joined`.
absl::Status ShareOut(const Tensor& joined, bool has_rows,
                      const std::string& name, const Batch& batch) {
  const auto owner = std::make_shared<const Tensor>(joined);
  const char* data = static_cast<const char*>(owner->data());
  for (const CallPtr& call : batch.calls) {
    Tensor& own = std::get<Tensor>(
        std::ranges::find(call->inputs, name, &NamedValue::name)->value);
    MLRT_ASSIGN_OR_RETURN(
        own, Tensor::Borrow(own.dtype(), own.shape(), data, owner));
    if (has_rows) data += own.num_bytes();
  }
  return absl::OkStatus();
}

absl::StatusOr<Values> JoinInputs(const Program& program, const Batch& batch,
                                  int64_t rows) {
  const bool is_shared = batch.calls.size() > 1;
  Values inputs;
  for (const Port& port : program.inputs()) {
    const Tensor* first = FindTensor(batch.calls[0]->inputs, port.name);
    if (first == nullptr) continue;
    const bool has_rows = HasRows(port, *first);
    MLRT_ASSIGN_OR_RETURN(
        const Tensor joined,
        has_rows ? Join(batch, port.name, rows)
        : is_shared
            ? Tensor::Copy(first->dtype(), first->shape(), first->data())
            : *first);
    if (is_shared)
      MLRT_RETURN_IF_ERROR(ShareOut(joined, has_rows, port.name, batch));
    inputs.push_back({port.name, joined});
  }
  return inputs;
}

// `count` rows from `start`, of outputs that should have `rows`.
absl::StatusOr<Values> TakeRows(const Values& outputs, int64_t rows,
                                int64_t start, int64_t count) {
  Values taken = outputs;
  for (auto& [name, value] : taken) {
    const Tensor* whole = std::get_if<Tensor>(&value);
    if (whole == nullptr) continue;
    if (whole->shape().empty() || whole->shape()[0] != rows) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the program cannot be batched: for ", rows, " row(s), output '",
          name, "' has shape [", absl::StrJoin(whole->shape(), ","), "]"));
    }
    if (count == rows) continue;
    // A copy, so that one caller does not keep the whole batch in memory.
    MLRT_ASSIGN_OR_RETURN(
        value, Tensor::Copy(whole->dtype(), ShapeWithRows(*whole, count),
                            static_cast<const char*>(whole->data()) +
                                start * (whole->num_bytes() / rows)));
  }
  return taken;
}

RunOptions OptionsFor(Batch& batch, absl::Time now) {
  const Call& first = *batch.calls[0];
  RunOptions options = {.parallel_iterations =
                            first.options.parallel_iterations};
  if (batch.calls.size() == 1) options = first.options;
  for (const CallPtr& call : batch.calls) {
    // No call runs past its deadline. By then the others have their twins.
    options.timeout = std::min(options.timeout,
                               call->options.timeout - (now - call->arrival));
    if (const std::optional<int64_t> limit = call->options.max_memory)
      options.max_memory =
          std::min(*limit, options.max_memory.value_or(*limit));
  }
  if (batch.is_watched()) options.cancellation = batch.stop;
  options.stats = &batch.stats;
  return options;
}

absl::Status CheckBatchable(const Program& program,
                            const BatchOptions& options) {
  if (options.max_batch_size < 1 || options.max_batch_size > kLargestBatch)
    return Invalid("max_batch_size must be from 1 to ", kLargestBatch);
  if (options.timeout < absl::ZeroDuration())
    return Invalid("a batch's timeout cannot be negative");
  const std::vector<int64_t>& sizes = options.allowed_batch_sizes;
  if (!sizes.empty() &&
      (sizes.front() < 1 || sizes.back() != options.max_batch_size ||
       std::ranges::adjacent_find(sizes, std::greater_equal()) !=
           sizes.end())) {
    return Invalid(
        "allowed_batch_sizes must be positive, increase, and end at "
        "max_batch_size");
  }
  for (const Port& port : program.inputs()) {
    if (port.is_list)
      return Invalid("cannot batch input '", port.name, "', which is ",
                     port.type);
  }
  if (std::ranges::none_of(program.inputs(), MayHaveRows))
    return Invalid(
        "cannot batch: no input has a first dimension that may vary");
  for (const Port& port : program.outputs()) {
    if (port.is_list || !MayHaveRows(port))
      return Invalid("cannot batch: output '", port.name, "' is ", port.type,
                     ", which has no row for each row of the inputs");
  }
  return absl::OkStatus();
}

}  // namespace

class Batcher::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(Runtime runtime, Program program, BatchOptions options)
      : runtime_(std::move(runtime)),
        program_(std::move(program)),
        options_(std::move(options)) {}

  void Open() {
    timer_ = std::thread([this] { KeepTime(); });
  }

  void Close() {
    {
      absl::MutexLock lock(mutex_);
      is_closed_ = true;
      changed_.Signal();
    }
    timer_.join();
  }

  void Add(const CallPtr& call) {
    if (call->options.subscription)
      return runtime_.Start(program_, call->inputs, call->options,
                            std::move(call->done));
    absl::StatusOr<std::string> key = Classify(program_, *call);
    if (key.ok() && call->rows > options_.max_batch_size)
      key = Invalid("the inputs have ", call->rows,
                    " rows, but max_batch_size is ", options_.max_batch_size);
    if (!key.ok()) return Refuse(key.status(), std::move(call->done));
    if (call->rows == 0 || call->options.timeout < kShortestTimeout)
      return Launch(Alone(call));
    for (const BatchPtr& full : Enqueue(*key, call)) Launch(full);
  }

 private:
  // No callback may run inside Start(). A run that is already cancelled takes
  // this one to a thread of the runtime.
  void Refuse(const absl::Status& error, RunCallback done) const {
    const Cancellation cancelled;
    cancelled.Cancel();
    runtime_.Start(program_, {}, {.cancellation = cancelled},
                   [error, done = std::move(done)](
                       const absl::StatusOr<Values>&) { done(error); });
  }

  // Returns the batches that can take no more.
  std::vector<BatchPtr> Enqueue(const std::string& key, const CallPtr& call) {
    std::vector<BatchPtr> full;
    absl::MutexLock lock(mutex_);
    BatchPtr& batch = open_[key];
    if (batch != nullptr &&
        batch->rows() + call->rows > options_.max_batch_size)
      full.push_back(std::exchange(batch, nullptr));
    if (batch == nullptr) batch = std::make_shared<Batch>();
    const absl::Time due =
        call->arrival + std::min(options_.timeout, call->options.timeout / 4);
    if (due < batch->due || batch->calls.empty()) changed_.Signal();
    batch->due = std::min(batch->due, due);
    batch->calls.push_back(call);
    if (batch->rows() == options_.max_batch_size)
      full.push_back(std::move(open_.extract(key).mapped()));
    return full;
  }

  void Launch(const BatchPtr& batch) {
    int64_t rows = batch->rows();
    if (const auto& sizes = options_.allowed_batch_sizes;
        rows > 0 && !sizes.empty())
      rows = *std::ranges::lower_bound(sizes, rows);
    // First, since this changes the inputs that twins will read.
    const absl::StatusOr<Values> inputs = JoinInputs(program_, *batch, rows);
    if (batch->is_watched()) {
      batch->due = absl::InfiniteFuture();
      for (const CallPtr& call : batch->calls)
        batch->due =
            std::min(batch->due, call->arrival + call->options.timeout / 2);
      absl::MutexLock lock(mutex_);
      if (is_closed_) batch->stop.Cancel();  // Nothing would watch it.
      watched_.insert(batch);
      changed_.Signal();
    }
    const absl::Time now = Now();
    RunCallback finish = [self = shared_from_this(), batch, rows,
                          now](const absl::StatusOr<Values>& outputs) {
      self->Finish(batch, rows, now, outputs);
    };
    if (!inputs.ok()) return Refuse(inputs.status(), std::move(finish));
    runtime_.Start(program_, *inputs, OptionsFor(*batch, now),
                   std::move(finish));
  }

  void Finish(const BatchPtr& batch, int64_t rows, absl::Time launched,
              const absl::StatusOr<Values>& outputs) {
    if (batch->is_watched()) {
      absl::MutexLock lock(mutex_);
      watched_.erase(batch);
    }
    if (!outputs.ok() && batch->has_twins) return;
    const bool may_be_innocent =
        !outputs.ok() && (batch->calls.size() > 1 || batch->stop.cancelled());
    int64_t end = 0;
    for (const CallPtr& call : batch->calls) {
      end += call->rows;
      if (may_be_innocent) {
        if (!call->is_answered) Launch(Alone(call));
      } else if (!call->is_answered.exchange(true)) {
        if (RunStats* stats = call->options.stats) {
          *stats = batch->stats;
          stats->queue_time += launched - call->arrival;
        }
        std::exchange(call->done, nullptr)(
            outputs.ok()
                ? TakeRows(*outputs, rows, end - call->rows, call->rows)
                : outputs.status());
      }
    }
  }

  // Needs the lock. Collects what must start and stop, and says how long the
  // rest can wait.
  absl::Duration Review(std::vector<BatchPtr>& starts,
                        std::vector<Cancellation>& stops) {
    const absl::Time now = Now();
    absl::Duration wait = open_.empty() && watched_.empty()
                              ? absl::InfiniteDuration()
                              : kPollInterval;
    std::erase_if(open_, [&](const auto& entry) {
      const BatchPtr& batch = entry.second;
      wait = std::min(wait, batch->due - now);
      if (!is_closed_ && !batch->is_due(now)) return false;
      starts.push_back(batch);
      return true;
    });
    for (const BatchPtr& batch : watched_) {
      if (batch->stop.cancelled()) continue;
      if (is_closed_ || std::ranges::all_of(batch->calls, &Call::is_over)) {
        stops.push_back(batch->stop);
      } else if (!batch->is_twin && !batch->has_twins) {
        wait = std::min(wait, batch->due - now);
        if (!batch->is_due(now)) continue;
        batch->has_twins = true;
        for (const CallPtr& call : batch->calls)
          starts.push_back(Alone(call, /*is_twin=*/true));
      }
    }
    return wait;
  }

  void KeepTime() {
    for (bool is_closed = false; !is_closed;) {
      std::vector<BatchPtr> starts;
      std::vector<Cancellation> stops;
      {
        absl::MutexLock lock(mutex_);
        is_closed = is_closed_;
        const absl::Duration wait = Review(starts, stops);
        if (!is_closed && starts.empty() && stops.empty())
          changed_.WaitWithTimeout(&mutex_, wait);
      }
      for (const Cancellation& stop : stops) stop.Cancel();
      for (const BatchPtr& batch : starts) Launch(batch);
    }
  }

  const Runtime runtime_;
  const Program program_;
  const BatchOptions options_;
  std::thread timer_;

  absl::Mutex mutex_;
  absl::CondVar changed_;
  bool is_closed_ = false;
  std::map<std::string, BatchPtr> open_;  // By what their calls have in common.
  std::set<BatchPtr> watched_;
};

absl::StatusOr<Batcher> Batcher::Create(Runtime runtime, Program program,
                                        BatchOptions options) {
  MLRT_RETURN_IF_ERROR(CheckBatchable(program, options));
  const auto impl = std::make_shared<Impl>(
      std::move(runtime), std::move(program), std::move(options));
  impl->Open();
  // Runs share `impl` too, but only the handle closes it.
  return Batcher(
      std::shared_ptr<Impl>(impl.get(), [impl](Impl*) { impl->Close(); }));
}

Batcher::Batcher(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
Batcher::Batcher(Batcher&&) noexcept = default;
Batcher& Batcher::operator=(Batcher&&) noexcept = default;
Batcher::~Batcher() = default;

void Batcher::Start(const Values& inputs, const RunOptions& options,
                    RunCallback done) const {
  // The copy lets `done` destroy the batcher before this returns.
  impl_->shared_from_this()->Add(
      std::make_shared<Call>(inputs, options, std::move(done), Now()));
}

}  // namespace v1
}  // namespace mlrt
