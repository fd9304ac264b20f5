#include "runtime/link/loop_scalars.h"

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_map.h"

namespace mlrt::internal {

namespace {

bool GrowsCarriedList(const Instruction& instruction,
                      const absl::flat_hash_map<ValueId, ValueId>& carried_as) {
  if (instruction.opcode != Opcode::kOp ||
      instruction.op->list_role != ListRole::kPush) {
    return false;
  }
  const auto carried = carried_as.find(instruction.results[0]);
  return carried != carried_as.end() &&
         carried->second == instruction.operands[0];
}

}  // namespace

LoopScalars LoopScalars::Plan(const Function& function, const Region& body,
                              const Liveness& liveness) {
  LoopScalars plan;
  absl::flat_hash_map<ValueId, ValueId> carried_as;
  for (size_t i = 1; i < body.results.size(); ++i)
    carried_as.emplace(body.results[i], body.arguments[i]);
  absl::flat_hash_map<ValueId, int> num_uses;
  absl::flat_hash_map<ValueId, std::pair<const Instruction*, ScalarCode>>
      scalars;
  for (ValueId id : body.results) ++num_uses[id];
  for (int index = 0; index < std::ssize(body.instructions); ++index) {
    const Instruction& instruction = body.instructions[index];
    for (ValueId id : instruction.operands) ++num_uses[id];
    if (!instruction.regions.empty()) {
      for (ValueId id : liveness.CapturesAt(index)) ++num_uses[id];
    }
    if (GrowsCarriedList(instruction, carried_as) &&
        liveness.LastUse(instruction.operands[0]) == index &&
        std::ranges::count(body.results, instruction.results[0]) == 1) {
      plan.in_place.emplace_back(instruction.results[0],
                                 instruction.operands[0]);
    }
    const std::optional<ScalarCode> scalar =
        AsScalarCode(function, instruction);
    if (!scalar) continue;
    const ValueId result = instruction.results[0];
    scalars[result] = {&instruction, *scalar};
    const auto carried = carried_as.find(result);
    if (carried != carried_as.end() &&
        function.type(carried->second).is_scalar() &&
        liveness.LastUse(carried->second) <= index) {
      plan.in_place.emplace_back(result, carried->second);
    }
  }

  const auto condition = scalars.find(body.results[0]);
  if (condition == scalars.end() || num_uses[condition->first] != 1)
    return plan;
  const auto& [comparison, test] = condition->second;
  // By the back edge, the carried values have been overwritten.
  const auto is_carried = [&](ValueId id) {
    return std::find(body.arguments.begin() + 1, body.arguments.end(), id) !=
           body.arguments.end();
  };
  if (test.operation != Operation::kLessI64 || is_carried(test.a) ||
      is_carried(test.b))
    return plan;
  plan.back_edge = {Operation::kRepeatIfLess, test.a, test.b};
  plan.left_out.push_back(comparison);

  const auto next = scalars.find(test.a);
  if (next == scalars.end() || num_uses[test.a] != 1) return plan;
  const auto& [increment, sum] = next->second;
  const Value& step = function.values[sum.b].constant;
  if (sum.operation == Operation::kAddI64 && sum.a == body.arguments[0] &&
      !step.is_none() && step.IntAt(0) == 1) {
    plan.back_edge->operation = Operation::kRepeatUpTo;
    plan.left_out.push_back(increment);
  }
  return plan;
}

}  // namespace mlrt::internal
