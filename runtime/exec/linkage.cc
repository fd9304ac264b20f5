#include "runtime/exec/linkage.h"

#include <vector>

#include "runtime/base/status.h"
#include "runtime/bytecode/typing.h"

namespace mlrt::internal {

const LinkedFunction* Linkage::Request(const Role& role) {
  const auto [entry, is_new] = indices_.emplace(role, roles.size());
  if (is_new) {
    roles.push_back(role);
    LinkedFunction& function = executable.functions.emplace_back();
    function.source = &executable.module.functions[role.function];
    function.index = entry->second;
  }
  return &executable.functions[entry->second];
}

absl::StatusOr<const PackedConstant*> Linkage::Pack(
    const Function& function, const Instruction& instruction) {
  const OpDef& op = *instruction.op;
  if (op.pack == nullptr) return nullptr;
  const Value& constant =
      function.values[instruction.operands[op.packed_operand]].constant;
  if (constant.is_none()) return nullptr;
  std::vector<Packing>& packings = packings_[{&op, constant.data()}];
  for (const Packing& packing : packings) {
    if (*packing.attributes == instruction.attributes &&
        SameBits(*packing.constant, constant)) {
      return packing.packed;
    }
  }
  const std::vector<OperandInfo> operands =
      DescribeOperands(function, instruction);
  std::vector<Type> results;
  results.reserve(instruction.results.size());
  for (ValueId id : instruction.results) results.push_back(function.type(id));
  MLRT_ASSIGN_OR_RETURN(
      executable.packed_constants.emplace_back(),
      op.pack(RuleContext(op, instruction.attributes, operands,
                          absl::MakeSpan(results))));
  packings.push_back({&instruction.attributes, &constant,
                      executable.packed_constants.back().get()});
  return packings.back().packed;
}

}  // namespace mlrt::internal
