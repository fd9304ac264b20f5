#include "api/rows/shape_arithmetic.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/op/evaluate.h"

namespace mlrt::internal::rows {
namespace {

// Each element of their results is one of operand 0, or of any for `concat`.
constexpr std::string_view kMoves[] = {
    "concat",    "ensure_shape", "expand",    "flatten",  "gather",
    "move_axis", "reshape",      "reverse",   "slice",    "split",
    "squeeze",   "tile",         "transpose", "unsqueeze"};

constexpr std::pair<std::string_view, std::string_view> kReductions[] = {
    {"reduce_max", "max"},
    {"reduce_min", "min"},
    {"reduce_prod", "mul"},
    {"reduce_sum", "add"}};

// What narrower integers make of a dimension is anyone's guess.
bool HoldsDimensions(DType dtype) {
  return dtype == DType::kI64 || dtype == DType::kI32;
}

std::optional<std::vector<Value>> Run(const OpUse& op,
                                      std::vector<Value> operands) {
  absl::StatusOr<std::vector<Value>> results = Evaluate(
      *op.instruction().op, std::move(operands), op.instruction().attributes,
      {.num_results = op.context().num_results()});
  if (!results.ok()) return std::nullopt;
  return *std::move(results);
}

std::optional<Facts> Measure(const OpUse& op) {
  const Fact& x = op[0];
  if (!x.dims) return Facts{op.Result()};
  if (op.name() == "size")
    return Facts{Fact::OfScalar(Number::Product(*x.dims))};
  if (op.name() == "shape")
    return Facts{
        {.dims = Numbers{Number::Known(x.rank())}, .elements = x.dims}};
  const int axis = op.Axis(x.rank());
  return Facts{axis < 0 ? op.Result() : Fact::OfScalar((*x.dims)[axis])};
}

// The op's own kernel moves the elements' places in a table.
std::optional<Facts> Move(const OpUse& op) {
  Numbers table;
  std::vector<Value> operands;
  for (int i = 0; i < op.num_operands(); ++i) {
    Fact operand = op[i];
    const bool is_data = i == 0 || op.name() == "concat";
    for (size_t k = 0; is_data && k < operand.elements->size(); ++k) {
      table.push_back(std::exchange((*operand.elements)[k],
                                    Number::Known(std::ssize(table))));
    }
    operands.push_back(
        operand.ToValue(is_data ? DType::kI64 : op.context().dtype(i)));
    if (operands.back().is_none()) return std::nullopt;
  }
  const auto moved = Run(op, std::move(operands));
  if (!moved) return std::nullopt;
  Facts results;
  for (const Value& places : *moved) {
    Fact& result = results.emplace_back(Fact::OfConstant(places));
    for (Number& element : *result.elements) element = table[*element.known()];
  }
  return results;
}

Number Compute(const OpUse& op, const Numbers& operands) {
  const RuleContext& context = op.context();
  std::vector<Value> known(operands.size());
  for (int i = 0; i < op.num_operands(); ++i)
    known[i] = Fact::OfScalar(operands[i]).ToValue(context.dtype(i));
  if (std::ranges::none_of(known, &Value::is_none)) {
    const auto result = Run(op, std::move(known));
    return result ? Number::Known((*result)[0].IntAt(0)) : Number::Shared();
  }
  const DType dtype = context.result().dtype;
  if (op.name() == "match_shape") return operands[0];
  if ((op.name() == "and" || op.name() == "or") && dtype == DType::kBool) {
    Number decisive = Number::Known(op.name() == "or");
    if (std::ranges::count(operands, decisive) > 0) return decisive;
  }
  if (op.name() == "cast" && dtype == DType::kBool)
    return Number::Apply("not_equal", {operands[0], Number::Known(0)});
  if (op.name() == "cast" && HoldsDimensions(dtype) && operands[0].least() >= 0)
    return operands[0];
  return Number::Apply(
      dtype == DType::kBool || HoldsDimensions(dtype) ? op.name() : "",
      operands);
}

std::optional<Facts> Map(const OpUse& op) {
  Fact result = op.Result();
  const int64_t count = op.context().result().shape.num_elements();
  result.elements.emplace();
  for (int64_t k = 0; k < count; ++k) {
    Numbers operands;
    for (const Fact& operand : op.operands()) {
      const Numbers& elements = *operand.elements;
      if (elements.size() != 1 && std::ssize(elements) != count)
        return std::nullopt;
      operands.push_back(elements[elements.size() == 1 ? 0 : k]);
    }
    result.elements->push_back(Compute(op, operands));
  }
  return Facts{result};
}

std::optional<Facts> Reduce(const OpUse& op, std::string_view step) {
  const Numbers& elements = *op[0].elements;
  const Type& type = op.context().result();
  if (elements.empty() || type.shape.num_elements() != 1 ||
      (type.dtype != DType::kBool && !HoldsDimensions(type.dtype)) ||
      (op.num_operands() > 1 && !op[1].is_shared()))
    return std::nullopt;
  Number total = elements[0];
  for (size_t k = 1; k < elements.size(); ++k)
    total = Number::Apply(step, {total, elements[k]});
  Fact result = op.Result();
  result.elements = {total};
  return Facts{result};
}

}  // namespace

std::optional<Facts> FollowElements(const OpUse& op) {
  const RuleContext& context = op.context();
  if (op.name() == "shape" || op.name() == "size" || op.name() == "dim")
    return Measure(op);
  if (context.op().start != nullptr || context.num_results() == 0)
    return std::nullopt;
  for (int i = 0; i < op.num_operands(); ++i) {
    if (!context.type(i).is_tensor() || !op[i].elements) return std::nullopt;
  }
  for (int i = 0; i < context.num_results(); ++i) {
    const Type& type = context.result(i);
    if (!type.is_tensor() || !HasFewIntegers(type.dtype, type.shape))
      return std::nullopt;
  }
  if (std::ranges::count(kMoves, op.name()) > 0) return Move(op);
  if (context.op().batching == Batching::kElementwise) return Map(op);
  for (const auto& [name, step] : kReductions) {
    if (op.name() == name) return Reduce(op, step);
  }
  return std::nullopt;
}

}  // namespace mlrt::internal::rows
