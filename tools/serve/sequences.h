#ifndef MLRT_TOOLS_SERVE_SEQUENCES_H_
#define MLRT_TOOLS_SERVE_SEQUENCES_H_

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "api/mlrt.h"
#include "tools/serve/metrics.h"
#include "tools/serve/protocol.h"
#include "tools/serve/threads.h"
#include "tools/serve/version.h"

namespace mlrt::serve {

// The variables and state tensors of one client's stream of requests. It keeps
// to the version that it started on. Thread-safe.
class Sequence : public std::enable_shared_from_this<Sequence> {
 public:
  Sequence(std::shared_ptr<const Version> version, const Runtime& runtime,
           EventLoop& loop);

  // As Runtime::Start(). Runs take turns in the order of their calls, and the
  // state changes only when one succeeds. An input overrides its state tensor.
  void Start(Values inputs, const RunOptions& options, RunCallback done);

  const std::shared_ptr<const Version>& version() const { return version_; }
  bool has_expired() const;

 private:
  struct Turn {
    Values inputs;
    RunOptions options;
    RunCallback done;
    absl::Time arrival;
  };

  void Run(Turn turn);
  void EndTurn(const absl::StatusOr<Values>& outputs);
  void WatchWaiting();

  const std::shared_ptr<const Version> version_;
  EventLoop& loop_;
  // Only the run whose turn it is touches these two.
  Session session_;
  Values state_;

  mutable absl::Mutex mutex_;
  std::list<Turn> waiting_;
  bool is_running_ = false;
  bool is_watching_ = false;
  absl::Time last_used_ = Now();
};

// The open sequences of one model, by id. Thread-safe.
class SequenceTable {
 public:
  SequenceTable(Runtime runtime, EventLoop& loop, ModelMetrics& metrics)
      : runtime_(std::move(runtime)), loop_(loop), metrics_(metrics) {}

  // The sequence that `request` starts on `current`, goes on with, or ends. The
  // table changes only if `check` passes for that sequence's version.
  absl::StatusOr<std::shared_ptr<Sequence>> Join(
      const InferRequest& request,
      const std::shared_ptr<const Version>& current,
      const std::function<absl::Status(const Version&)>& check);

  void DropExpired();
  void DropAll();

 private:
  const Runtime runtime_;
  EventLoop& loop_;
  ModelMetrics& metrics_;

  absl::Mutex mutex_;
  std::map<std::string, std::shared_ptr<Sequence>> open_;
};

}  // namespace mlrt::serve

#endif  // MLRT_TOOLS_SERVE_SEQUENCES_H_
