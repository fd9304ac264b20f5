// The op that checks a condition, for what importers compose.

#include <string>

#include "kernels/move_rules.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

absl::Status RequireTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(0));
  context.result() = context.type(0);
  return context.ExpectTensor(1, DType::kBool);
}

absl::Status RequireShapes(RuleContext& context) {
  context.result().shape = context.shape(0);
  return ExpectOneElement(context, 1);
}

bool RequireMayFail(const RuleContext& context) {
  const Value* condition = context.constant(1);
  return condition == nullptr || condition->num_elements() != 1 ||
         !*condition->data<bool>();
}

absl::Status PrepareRequire(PrepareContext& context) {
  return context.BindValues(
      [message = context.String("message")](KernelCall& call) {
        if (!*call.in<bool>(1)) return Invalid(message);
        PassOnFirstOperand(call, 2);
        return absl::OkStatus();
      });
}

}  // namespace

void AddRequireOps(OpRegistry& registry) {
  registry.Add({
      .name = "require",
      .summary = "Gives `x` if `condition` holds, and otherwise fails with "
                 "`message`.",
      .operands = {"x", "condition"},
      .attributes = {AttributeSpec::Required("message",
                                             AttributeKind::kString)},
      .types = RequireTypes,
      .shapes = RequireShapes,
      .prepare = PrepareRequire,
      .cost = CostOfNothing,
      .may_fail = RequireMayFail,
      .updates_in_place = true,
  });
}

}  // namespace mlrt::internal
