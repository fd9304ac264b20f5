#ifndef MLRT_RUNTIME_EXEC_EXECUTE_H_
#define MLRT_RUNTIME_EXEC_EXECUTE_H_

#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/exec/cancel_signal.h"
#include "runtime/exec/execute_options.h"
#include "runtime/fiber/scheduler.h"
#include "runtime/link/executable.h"

namespace mlrt::internal {

// Runs the entry function on `inputs`, which must fit its parameters. When this
// returns, all the run's work has ended.
absl::StatusOr<std::vector<Value>> Execute(const Executable& executable,
                                           Scheduler& scheduler,
                                           absl::Span<const Value> inputs,
                                           const ExecuteOptions& options = {});

// The same without waiting. What the arguments refer to must last until `done`
// is called, which another thread does.
void Start(const Executable& executable, Scheduler& scheduler,
           absl::Span<const Value> inputs, const ExecuteOptions& options,
           absl::AnyInvocable<void(absl::StatusOr<std::vector<Value>>)> done);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_EXECUTE_H_
