#include "runtime/link/collected_flows.h"

#include <optional>
#include <vector>

namespace mlrt::internal {

std::vector<std::optional<CollectedFlow>> FindCollectedFlows(
    const Function& body, int num_flows) {
  std::vector<int> num_uses(body.values.size());
  Walk(body.body, [&](const Instruction& instruction) {
    for (ValueId id : instruction.operands) ++num_uses[id];
    for (const Region& region : instruction.regions) {
      for (ValueId id : region.results) ++num_uses[id];
    }
  });
  // The instruction that has the value as its first operand, if that is its one
  // use and is outside every branch and loop.
  std::vector<const Instruction*> sole_user(body.values.size());
  for (const Instruction& instruction : body.body.instructions) {
    if (!instruction.operands.empty() &&
        num_uses[instruction.operands[0]] == 1) {
      sole_user[instruction.operands[0]] = &instruction;
    }
  }

  const std::vector<ValueId>& parameters = body.body.arguments;
  const auto is_collectable = [&](const Instruction& update) {
    switch (update.opcode == Opcode::kOp ? update.op->list_role
                                         : ListRole::kNone) {
      case ListRole::kNone:
        return false;
      case ListRole::kPush:
        return true;
      case ListRole::kPushRows:
        return body.type(update.operands[1]).shape.rank() > 0;
      case ListRole::kSet:
        // Only the op itself checks that the element was unset.
        if (update.attributes.Get<int64_t>("once", 0) != 0) return false;
        return update.operands[1] == parameters[2 * num_flows] ||
               update.operands[1] == parameters[2 * num_flows + 1];
    }
    return false;
  };
  std::vector<std::optional<CollectedFlow>> flows(num_flows);
  for (int i = 0; i < num_flows; ++i) {
    const Instruction* await = sole_user[parameters[2 * i]];
    const Instruction* set = sole_user[parameters[2 * i + 1]];
    if (await == nullptr || await->opcode != Opcode::kAwait ||
        await->results.empty() || set == nullptr ||
        set->opcode != Opcode::kSet) {
      continue;
    }
    const Instruction* update = sole_user[await->results[0]];
    if (update != nullptr && is_collectable(*update) &&
        update->results[0] == set->operands.back() &&
        num_uses[update->results[0]] == 1) {
      flows[i] = {await, update, set};
    }
  }
  return flows;
}

}  // namespace mlrt::internal
