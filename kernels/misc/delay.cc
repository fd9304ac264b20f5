// The op that stands for a remote read.

#include <memory>

#include "absl/time/time.h"
#include "runtime/base/status.h"
#include "runtime/op/async_call.h"
#include "runtime/op/op_registry.h"
#include "runtime/op/rule_context.h"

namespace mlrt::internal {
namespace {

absl::Status DelayTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(0));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(1, DType::kI64));
  context.result() = context.type(0);
  return absl::OkStatus();
}

absl::Status DelayShapes(RuleContext& context) {
  if (!context.shape(1).Covers(Shape())) {
    return Invalid("microseconds must be a scalar, not of shape ",
                   context.shape(1));
  }
  context.result().shape = context.shape(0);
  return absl::OkStatus();
}

void StartDelay(const std::shared_ptr<AsyncCall>& call) {
  call->CompleteAfter(absl::Microseconds(call->operands()[1].IntAt(0)),
                      {call->operands()[0]});
}

}  // namespace

void AddDelayOps(OpRegistry& registry) {
  registry.Add({
      .name = "delay",
      .summary = "Gives `x` after that many microseconds, without holding a "
                 "thread. It has no effect, and stands for a remote read.",
      .operands = {"x", "microseconds"},
      .types = DelayTypes,
      .shapes = DelayShapes,
      .start = StartDelay,
  });
}

}  // namespace mlrt::internal
