#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "api/access.h"
#include "api/mlrt.h"
#include "api/request.h"
#include "api/session_state.h"
#include "runtime/base/status.h"
#include "runtime/exec/execute.h"
#include "runtime/fiber/arena_scheduler.h"
#include "runtime/fiber/machine.h"

namespace mlrt {
inline namespace v1 {
namespace {

using internal::Request;
using internal::Scheduler;
using internal::SessionState;

constexpr int kMaxThreads = 1024;

int ThreadsFor(const RuntimeOptions& options) {
  const int wanted = options.threads.value_or(0);
  return std::min(wanted > 0 ? wanted : internal::ThisMachine().cpus,
                  kMaxThreads);
}

absl::StatusOr<Values> RunNow(Scheduler& scheduler, const Program& program,
                              const std::shared_ptr<SessionState>& session,
                              const Values& inputs, const RunOptions& options) {
  Request request(program, options);
  MLRT_RETURN_IF_ERROR(request.Prepare(inputs, session));
  return request.Finish(internal::Execute(*request.executable, scheduler,
                                          request.arguments,
                                          request.execute_options));
}

// What a run keeps alive when no caller waits for it.
struct StartedRun {
  std::shared_ptr<Scheduler> scheduler;
  Program program;
  RunOptions options;
  Request request{program, options};
};

// `scheduler` is a copy, as `done` may drop the last other one before this
// returns. NOLINTNEXTLINE(performance-unnecessary-value-param)
void StartRun(std::shared_ptr<Scheduler> scheduler, const Program& program,
              const std::shared_ptr<SessionState>& session,
              const Values& inputs, const RunOptions& options,
              RunCallback done) {
  auto run = std::make_unique<StartedRun>(scheduler, program, options);
  Request& request = run->request;
  if (!done) done = [](const absl::StatusOr<Values>&) {};
  if (absl::Status status = request.Prepare(inputs, session); !status.ok()) {
    return scheduler->Defer(
        [scheduler, done = std::move(done), status] { done(status); });
  }
  internal::Start(
      *request.executable, *scheduler, request.arguments,
      request.execute_options,
      [run = std::move(run), done = std::move(done)](
          absl::StatusOr<std::vector<internal::Value>> results) mutable {
        absl::StatusOr<Values> outputs =
            run->request.Finish(std::move(results));
        // The session's next run must not report before this one.
        const auto ticket = std::move(run->request.ticket);
        // Once the host hears of the end, it may tear down what its ops use.
        run.reset();
        done(std::move(outputs));
      });
}

}  // namespace

struct Cancellation::Impl {
  internal::CancelSignal signal;
};

Cancellation::Cancellation() : impl_(std::make_shared<Impl>()) {}
void Cancellation::Cancel() const { impl_->signal.Cancel(); }
bool Cancellation::cancelled() const { return impl_->signal.cancelled(); }

internal::CancelSignal& Access::SignalOf(const Cancellation& cancellation) {
  return cancellation.impl_->signal;
}

struct Runtime::Impl {
  std::shared_ptr<Scheduler> scheduler;
};

Runtime::Runtime(const RuntimeOptions& options)
    : impl_(std::make_shared<Impl>(
          internal::NewArenaScheduler(ThreadsFor(options), options.enqueue))) {}

const std::shared_ptr<Scheduler>& Access::SchedulerOf(const Runtime& runtime) {
  return runtime.impl_->scheduler;
}

int Runtime::threads() const { return impl_->scheduler->threads(); }

absl::StatusOr<Values> Runtime::Run(const Program& program,
                                    const Values& inputs,
                                    const RunOptions& options) const {
  return RunNow(*impl_->scheduler, program, nullptr, inputs, options);
}

void Runtime::Start(const Program& program, const Values& inputs,
                    const RunOptions& options, RunCallback done) const {
  StartRun(impl_->scheduler, program, nullptr, inputs, options,
           std::move(done));
}

struct Session::Impl {
  Runtime runtime;
  Program program;
  std::shared_ptr<SessionState> state =
      std::make_shared<SessionState>(Access::ExecutableOf(program).module);
};

Session::Session(Runtime runtime, Program program)
    : impl_(std::make_unique<Impl>(std::move(runtime), std::move(program))) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

absl::StatusOr<Values> Session::Run(const Values& inputs,
                                    const RunOptions& options) {
  return RunNow(*Access::SchedulerOf(impl_->runtime), impl_->program,
                impl_->state, inputs, options);
}

void Session::Start(const Values& inputs, const RunOptions& options,
                    RunCallback done) {
  StartRun(Access::SchedulerOf(impl_->runtime), impl_->program, impl_->state,
           inputs, options, std::move(done));
}

Values Session::variables() const {
  const auto& declared = Access::ExecutableOf(impl_->program).module.variables;
  std::vector<internal::Value> values = impl_->state->variables();
  Values named;
  named.reserve(declared.size());
  for (size_t i = 0; i < declared.size(); ++i)
    named.push_back({declared[i].name, Access::Wrap(std::move(values[i]))});
  return named;
}

}  // namespace v1
}  // namespace mlrt
