#ifndef MLRT_RUNTIME_OP_ASYNC_CALL_H_
#define MLRT_RUNTIME_OP_ASYNC_CALL_H_

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "runtime/op/attributes.h"
#include "runtime/op/op_def.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// One call of an op that completes later. The fiber that made it waits without
// holding a thread.
//
// The call owns its operands. Any thread may keep it and complete it, even
// after the run has ended: only the first answer counts, and one that nobody
// waits for is dropped.
class AsyncCall {
 public:
  virtual ~AsyncCall() = default;

  virtual absl::Span<const Value> operands() const = 0;
  virtual void Complete(absl::StatusOr<std::vector<Value>> results) = 0;
  // Sets what to do if the run gives up on the call before it completes.
  virtual void OnCancel(std::function<void()> hook) = 0;

  // The rest may be used only while the op's `start` function runs.

  virtual const OpDef& op() const = 0;
  virtual const Attributes& attributes() const = 0;
  // Completes the call once `delay` has passed on the run's clock.
  virtual void CompleteAfter(absl::Duration delay,
                             std::vector<Value> results) = 0;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_OP_ASYNC_CALL_H_
