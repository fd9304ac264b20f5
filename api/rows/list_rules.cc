#include "api/rows/list_rules.h"

#include <string_view>
#include <utility>

namespace mlrt::internal::rows {
namespace {

Number Longer(const Fact& list, const Number& count) {
  return Number::Apply("add", {list.length, count});
}

Fact Holding(const OpUse& op, const Fact& element, const Number& length) {
  if (element.counts_rows()) return op.Counts();
  Fact list =
      Fact::Join(op[0], {.dims = element.dims, .repeats = element.repeats},
                 op.instruction());
  if (!list.is_mixed()) list.length = length;
  return list;
}

Fact PushRows(const OpUse& op) {
  Fact element = op[1];
  if (element.rank() < 1) return op.Unknown();
  if (element.row_axis() == 0) return op.Mixes();
  const Number length = Longer(op[0], element.dims->front());
  element.dims->erase(element.dims->begin());
  return Holding(op, element, length);
}

// `x`, if it may have any length along the attribute "axis".
Fact Stretched(const OpUse& op, const Fact& x) {
  const int axis = op.Axis(x.rank());
  if (axis < 0) return op.Unknown();
  if (axis == x.row_axis()) return op.Mixes();
  Fact result = {.dims = x.dims, .repeats = x.repeats};
  (*result.dims)[axis] = Number::Length();
  return result;
}

}  // namespace

Fact ApplyListRule(const OpUse& op) {
  const std::string_view name = op.name();
  if (name == "optional_none") return {.is_vacant = true};
  if (name == "optional_of") return op[0];
  if (name == "optional_has") return op.Result();
  if (name == "list_size") return Fact::OfScalar(op[0].length);
  if (op.num_operands() == 0) return op.Unknown();
  const Fact& list = op[0];
  const Number one = Number::Known(1);
  if (name == "list_push") return Holding(op, op[1], Longer(list, one));
  if (name == "list_push_rows") return PushRows(op);
  // Here operand 1 gives the shape of zeros, and the elements must fit it.
  if (name == "list_stack" && list.dims) {
    Fact stack = {.dims = list.dims, .repeats = list.repeats};
    stack.dims->insert(stack.dims->begin(), list.length);
    return op.operands().back().has_rows() && op.num_operands() > 1 ? op.Mixes()
                                                                    : stack;
  }
  if (name == "optional_get" && !list.is_vacant) return list;

  // In the rest, operand 1 is an index or a size.
  if (op.num_operands() > 1 && !op[1].is_shared())
    return op[1].has_rows() ? op.Mixes() : op.Counts();
  if (name == "list_is_set") return op.Result();
  if (name == "list_set") return Holding(op, op[2], list.length);
  if (name == "list_insert") return Holding(op, op[2], Longer(list, one));
  if (name == "list_get" && list.dims &&
      !(op.num_operands() > 2 && op[2].has_rows()))
    return {.dims = list.dims, .repeats = list.repeats};
  if (name == "list_concat") return Stretched(op, list);
  if (name == "list_split" && !list.counts_rows()) return Stretched(op, list);
  if (name != "list_resize" && name != "list_erase") return op.Unknown();
  Fact result = list;
  const auto& size = op[1].elements;
  result.length = name == "list_resize" && size && size->size() == 1
                      ? size->front()
                      : Number::Length();
  return result;
}

}  // namespace mlrt::internal::rows
