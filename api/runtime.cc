#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "api/access.h"
#include "api/mlrt.h"
#include "runtime/base/status.h"
#include "runtime/exec/execute.h"
#include "runtime/fiber/arena_scheduler.h"
#include "runtime/fiber/machine.h"
#include "runtime/value/list.h"

namespace mlrt {
inline namespace v1 {
namespace {

constexpr int kMaxThreads = 1024;

// Each element of a list becomes a tensor of its own, which counts against
// `room`.
absl::StatusOr<Value> ToOutput(internal::Value value, int64_t& room) {
  if (value.is_tensor()) return Access::Wrap(std::move(value));
  if (!value.is_list()) return std::monostate();
  constexpr int64_t kBytesPerElement = 256;
  if (internal::ListSize(value) > room / kBytesPerElement) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a list of ", internal::ListSize(value),
                     " tensors is past the memory limit"));
  }
  room -= internal::ListSize(value) * kBytesPerElement;
  List list;
  for (int64_t i = 0; i < internal::ListSize(value); ++i) {
    MLRT_ASSIGN_OR_RETURN(internal::Value element,
                          internal::ListGet(value, i, nullptr));
    if (element.is_none())
      return internal::Invalid("element ", i, " was never set");
    list.push_back(Access::Wrap(std::move(element)));
  }
  return list;
}

}  // namespace

struct Cancellation::Impl {
  internal::CancelSignal signal;
};

Cancellation::Cancellation() : impl_(std::make_shared<Impl>()) {}
void Cancellation::Cancel() const { impl_->signal.Cancel(); }
bool Cancellation::cancelled() const { return impl_->signal.cancelled(); }

struct Runtime::Impl {
  std::shared_ptr<internal::Scheduler> scheduler;
};

Runtime::Runtime(const RuntimeOptions& options)
    : impl_(std::make_shared<Impl>(internal::NewArenaScheduler(
          std::clamp(options.threads.value_or(internal::ThisMachine().cpus), 1,
                     kMaxThreads)))) {}

int Runtime::threads() const { return impl_->scheduler->threads(); }

absl::StatusOr<Values> Runtime::Run(const Program& program,
                                    const Values& inputs,
                                    const RunOptions& options) const {
  return Access::Run(*this, program, inputs, options, nullptr);
}

absl::StatusOr<Values> Access::Run(const Runtime& runtime,
                                   const Program& program, const Values& inputs,
                                   const RunOptions& options,
                                   std::vector<internal::Value>* variables) {
  if (options.parallel_iterations.value_or(0) < 0) {
    return internal::Invalid(
        "parallel_iterations must be at least 1, or kAutoWindow");
  }
  absl::InlinedVector<internal::Value, 8> arguments(program.inputs().size());
  MLRT_RETURN_IF_ERROR(BindInputs(program, inputs, absl::MakeSpan(arguments)));
  int64_t memory = std::max<int64_t>(
      options.max_memory.value_or(internal::ThisMachine().memory), 0);
  MLRT_ASSIGN_OR_RETURN(
      std::vector<internal::Value> results,
      internal::Execute(
          ExecutableOf(program), *runtime.impl_->scheduler, arguments,
          {.timeout = options.timeout,
           .cancel = options.cancellation ? &options.cancellation->impl_->signal
                                          : nullptr,
           .max_memory = memory,
           .window = options.parallel_iterations,
           .variables = variables,
           .peak_memory = options.stats != nullptr ? &options.stats->peak_memory
                                                   : nullptr}));
  Values outputs;
  outputs.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = program.outputs()[i].name;
    absl::StatusOr<Value> output = ToOutput(std::move(results[i]), memory);
    if (!output.ok())
      return internal::WithContext(output.status(), "output '", name, "'");
    outputs.push_back({name, *std::move(output)});
  }
  return outputs;
}

struct Session::Impl {
  Runtime runtime;
  Program program;

  absl::Mutex mutex;
  std::vector<internal::Value> variables ABSL_GUARDED_BY(mutex);
  bool is_idle ABSL_GUARDED_BY(mutex) = true;
};

Session::Session(Runtime runtime, Program program)
    : impl_(std::make_unique<Impl>(std::move(runtime), std::move(program))) {
  absl::MutexLock lock(impl_->mutex);
  for (const auto& variable :
       Access::ExecutableOf(impl_->program).module.variables) {
    impl_->variables.push_back(variable.initial);
  }
}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

absl::StatusOr<Values> Session::Run(const Values& inputs,
                                    const RunOptions& options) {
  Impl& session = *impl_;
  RunOptions remaining = options;
  std::vector<internal::Value> variables;
  {
    absl::MutexLock lock(session.mutex);
    if (!session.is_idle) {
      // A run can be stopped while it waits for its turn, too.
      const absl::Time deadline = absl::Now() + options.timeout;
      while (!session.mutex.AwaitWithTimeout(absl::Condition(&session.is_idle),
                                             absl::Milliseconds(1))) {
        if (options.cancellation && options.cancellation->cancelled()) {
          return absl::CancelledError("the run was cancelled");
        }
        if (absl::Now() >= deadline) {
          return absl::DeadlineExceededError(
              "the deadline passed while another run had the session");
        }
      }
      remaining.timeout = deadline - absl::Now();
    }
    session.is_idle = false;
    variables = session.variables;
  }
  absl::StatusOr<Values> outputs = Access::Run(session.runtime, session.program,
                                               inputs, remaining, &variables);
  absl::MutexLock lock(session.mutex);
  // A variable must not keep pointing into an input that the caller only lent.
  for (size_t i = 0; outputs.ok() && i < variables.size(); ++i) {
    if (variables[i].is_external() &&
        variables[i].object() != session.variables[i].object()) {
      if (absl::Status copied = variables[i].MakeWritable(nullptr);
          !copied.ok())
        outputs = copied;
    }
  }
  if (outputs.ok()) session.variables = std::move(variables);
  session.is_idle = true;
  return outputs;
}

Values Session::variables() const {
  const auto& declared = Access::ExecutableOf(impl_->program).module.variables;
  absl::MutexLock lock(impl_->mutex);
  Values named;
  for (size_t i = 0; i < declared.size(); ++i) {
    named.push_back({declared[i].name, Access::Wrap(impl_->variables[i])});
  }
  return named;
}

}  // namespace v1
}  // namespace mlrt
