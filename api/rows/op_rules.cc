#include "api/rows/op_rules.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "api/rows/list_rules.h"
#include "api/rows/row_numbers.h"
#include "api/rows/shape_arithmetic.h"
#include "api/rows/tensor_rules.h"

namespace mlrt::internal::rows {
namespace {

using Extreme = Fact::Extreme;

Extreme Opposite(Extreme extreme) {
  if (extreme == Extreme::kNone) return extreme;
  return extreme == Extreme::kLeast ? Extreme::kGreatest : Extreme::kLeast;
}

// For an op whose result is mixed.
Extreme ExtremeOf(const OpUse& op) {
  if (op.num_operands() == 0 || op.num_operands() > 2) return Extreme::kNone;
  const std::string_view name = op.name();
  const Fact& a = op[0];
  const Fact& b = op.operands().back();
  const bool has_settings = op.num_operands() == 1 || b.is_shared();
  if ((name == "reduce_min" || name == "reduce_max") && has_settings) {
    const Extreme own =
        name == "reduce_min" ? Extreme::kLeast : Extreme::kGreatest;
    const bool takes_rows =
        a.has_rows() && !a.numbers_rows() &&
        (op.num_operands() == 1 || op.Axes(1, a.rank()).has_value());
    return takes_rows || a.extreme == own ? own : Extreme::kNone;
  }
  if (name == "not") return Opposite(a.extreme);
  if ((name == "reshape" || name == "squeeze") && has_settings)
    return a.extreme;
  if ((name == "and" || name == "or") &&
      op.context().dtype(0) == DType::kBool) {
    const Extreme own = name == "and" ? Extreme::kLeast : Extreme::kGreatest;
    if (a.is_shared() || b.is_shared())
      return a.is_shared() ? b.extreme : a.extreme;
    return a.extreme == own && b.extreme == own ? own : Extreme::kNone;
  }
  // A NaN would be less than nothing, yet be the greatest.
  if (!IsInteger(op.context().dtype(0)) || (!a.is_shared() && !b.is_shared()))
    return Extreme::kNone;
  const Extreme of_greater = b.is_shared() ? a.extreme : Opposite(b.extreme);
  if (name == "greater" || name == "greater_equal") return of_greater;
  if (name == "less" || name == "less_equal") return Opposite(of_greater);
  return Extreme::kNone;
}

// Holds a rule's result against the op's own shape rule, and adds what that
// knows.
Fact Completed(const OpUse& op, int index, Fact fact) {
  const Shape& shape = op.context().result(index).shape;
  if (fact.is_mixed() || fact.is_vacant) return fact;
  if (!fact.dims) fact.dims = op.Result(index).dims;
  if (fact.rank() > kMaxRank ||
      (shape.has_rank() && fact.rank() != shape.rank()))
    return op.Unknown();
  for (int axis = 0; axis < fact.rank(); ++axis) {
    Number& dim = (*fact.dims)[axis];
    const bool is_fixed = shape.has_rank() && shape[axis] != kUnknownDim;
    if (dim.is_shared()) {
      if (is_fixed) dim = Number::Known(shape[axis]);
    } else if (is_fixed || !dim.is_per_row()) {
      return op.Counts();
    } else if (axis != fact.row_axis()) {
      return op.Mixes();
    }
  }
  return fact;
}

Fact ApplyRule(const OpUse& op, int index) {
  const RuleContext& context = op.context();
  bool has_only_tensors = context.result(index).is_tensor();
  for (int i = 0; i < op.num_operands(); ++i)
    has_only_tensors = has_only_tensors && context.type(i).is_tensor();
  const bool is_on_tensors =
      has_only_tensors && !op.name().starts_with("optional_");
  const Fact fact =
      Completed(op, index,
                FollowRowNumbers(op, is_on_tensors ? ApplyTensorRule(op, index)
                                                   : ApplyListRule(op)));
  return fact.is_mixed() && std::ranges::all_of(op.operands(), &Fact::is_shared)
             ? op.Result(index)
             : fact;
}

}  // namespace

Facts ApplyOp(const OpUse& op) {
  // These have operands that change only how long they take.
  if (op.name() == "list_new")
    return {{.is_vacant = true, .length = Number::Known(0)}};
  if (op.name() == "delay") return {op[0]};
  // A batch that fails is run again call by call. But one that passes must not
  // hide a call that would fail.
  if (op.name() == "require") {
    if (op[1].is_shared() || op[1].extreme == Extreme::kLeast) return {op[0]};
    return {op[1].is_mixed() ? Fact::Mixed(*op[1].mixed_at, op[1].why)
                             : op.Counts()};
  }
  const auto mixed = std::ranges::find_if(op.operands(), &Fact::is_mixed);
  if (mixed == op.operands().end()) {
    if (std::optional<Facts> results = FollowElements(op)) return *results;
  }
  Facts results;
  for (int i = 0; i < op.context().num_results(); ++i) {
    Fact& result = results.emplace_back(
        mixed == op.operands().end() ? ApplyRule(op, i) : *mixed);
    if (result.is_mixed()) result.extreme = ExtremeOf(op);
  }
  return results;
}

}  // namespace mlrt::internal::rows
