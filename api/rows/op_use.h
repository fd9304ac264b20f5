#ifndef MLRT_API_ROWS_OP_USE_H_
#define MLRT_API_ROWS_OP_USE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "api/rows/fact.h"
#include "runtime/bytecode/module.h"
#include "runtime/op/rule_context.h"

namespace mlrt::internal::rows {

// One op with the facts of its operands, as the rules see it.
class OpUse {
 public:
  OpUse(const Function& function, const Instruction& instruction,
        Facts operands);
  OpUse(const OpUse&) = delete;

  const Instruction& instruction() const { return instruction_; }
  std::string_view name() const { return instruction_.op->name; }
  const Facts& operands() const { return operands_; }
  int num_operands() const { return static_cast<int>(operands_.size()); }
  const Fact& operator[](int i) const { return operands_[i]; }
  // The attributes, the operands that are known, and what the op's own shape
  // rule makes of those.
  const RuleContext& context() const { return context_; }

  // The attribute "axis" in [0, rank), or -1.
  int Axis(int rank) const;
  // Operand `i` as axes in [0, rank), if they are known.
  std::optional<std::vector<int>> Axes(int i, int rank) const;

  // Result `i`, with only the dimensions that the op's shape rule knows.
  Fact Result(int i = 0) const {
    return Fact::OfShape(context_.result(i).shape);
  }
  Fact Mixes() const { return Fact::Mixed(instruction_, "works across rows"); }
  Fact Counts() const {
    return Fact::Mixed(instruction_, "depends on the number of rows");
  }
  Fact Unknown() const {
    return Fact::Mixed(instruction_, "is not known to keep rows apart");
  }

 private:
  const Instruction& instruction_;
  Facts operands_;
  std::vector<Value> values_;
  std::vector<OperandInfo> infos_;
  std::vector<Type> results_;
  RuleContext context_;
};

// `axis` in [0, rank), or -1.
inline int AxisIn(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) return -1;
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace mlrt::internal::rows

#endif  // MLRT_API_ROWS_OP_USE_H_
