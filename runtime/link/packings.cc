#include "runtime/link/packings.h"

#include <cstddef>
#include <list>
#include <vector>

#include "runtime/base/forks.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/typing.h"

namespace mlrt::internal {
namespace {

// A constant up to this size is packed when a run first needs it, so that a
// branch that is never taken costs nothing. A larger one is packed at load,
// because a run could not be stopped meanwhile.
constexpr size_t kLargestPackedLate = 1 << 20;

const Value& PackedOperand(const Function& function,
                           const Instruction& instruction) {
  return function.values[instruction.operands[instruction.op->packed_operand]]
      .constant;
}

}  // namespace

absl::StatusOr<const PackedConstant*> Packing::Get() {
  if (is_packed_.load(std::memory_order_acquire)) return packed_.get();
  const NoFork no_fork;
  absl::MutexLock lock(mutex_);
  if (is_packed_.load(std::memory_order_relaxed)) return packed_.get();
  const std::vector<OperandInfo> operands =
      DescribeOperands(function_, instruction_);
  std::vector<Type> results;
  results.reserve(instruction_.results.size());
  for (ValueId id : instruction_.results) results.push_back(function_.type(id));
  const OpDef& op = *instruction_.op;
  MLRT_ASSIGN_OR_RETURN(
      packed_, op.pack(RuleContext(op, instruction_.attributes, operands,
                                   absl::MakeSpan(results))));
  is_packed_.store(true, std::memory_order_release);
  return packed_.get();
}

absl::StatusOr<Packing*> Packings::For(const Function& function,
                                       const Instruction& instruction) {
  if (instruction.op->pack == nullptr) return nullptr;
  const Value& constant = PackedOperand(function, instruction);
  if (constant.is_none()) return nullptr;
  std::list<Packing>& alike =
      by_op_and_data_[{instruction.op, constant.data()}];
  for (Packing& other : alike) {
    if (other.instruction_.attributes == instruction.attributes &&
        SameBits(PackedOperand(other.function_, other.instruction_), constant))
      return &other;
  }
  Packing& packing = alike.emplace_back(function, instruction);
  if (constant.num_bytes() > kLargestPackedLate)
    MLRT_RETURN_IF_ERROR(packing.Get().status());
  return &packing;
}

}  // namespace mlrt::internal
