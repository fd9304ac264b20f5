#include "api/rows/row_numbers.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace mlrt::internal::rows {
namespace {

using Index = Fact::Index;

// Each leaves every element of operand 0 in its row.
constexpr std::string_view kMoves[] = {"ensure_shape", "expand",   "flatten",
                                       "move_axis",    "reshape",  "squeeze",
                                       "transpose",    "unsqueeze"};

std::optional<Number> OnlyElement(const Fact& x) {
  if (!x.elements || x.elements->size() != 1) return std::nullopt;
  return x.elements->front();
}

// Whether every element is the number of its row, times some stride.
bool IsMultiple(const Fact& x) {
  return x.numbers_rows() && x.index->bound.known() == 1 && x.index->column < 0;
}

// A number above every element of operand `i`, if none is negative.
std::optional<Number> BoundOf(const OpUse& op, int i) {
  if (!op[i].is_shared()) return std::nullopt;
  if (op[i].index) return op[i].index->bound;
  const Value* known = op.context().value(i);
  if (known == nullptr || known->num_elements() == 0) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(known->ToInts());
  if (least < 0 || most >= kMaxElements) return std::nullopt;
  return Number::Known(most + 1);
}

Fact Range(const OpUse& op, Fact result) {
  const std::optional<Number> limit = OnlyElement(op[1]);
  const Number one = Number::Known(1);
  if (!limit || OnlyElement(op[0]) != Number::Known(0) ||
      OnlyElement(op[2]) != one)
    return result;
  if (limit->Is(Number::Rows()))
    return {.dims = Numbers{*limit}, .index = Index{one, one}};
  if (result.is_shared()) result.index = Index{Number::Known(0), *limit};
  return result;
}

std::optional<Index> Arithmetic(const OpUse& op) {
  const int own = op[0].numbers_rows() ? 0 : 1;
  if (!IsMultiple(op[own])) return std::nullopt;
  const Index& index = *op[own].index;
  if (op.name() == "add") {
    const std::optional<Number> bound = BoundOf(op, 1 - own);
    return bound ? std::optional(Index{index.stride, *bound}) : std::nullopt;
  }
  const std::optional<Number> factor = OnlyElement(op[1 - own]);
  if (!factor || !factor->is_shared()) return std::nullopt;
  return Index{index.stride * *factor, index.bound};
}

// Tuples for gather_nd, with the row's number in one place.
std::optional<Index> Tuples(const OpUse& op) {
  std::optional<Index> index;
  for (int i = 0; i < op.num_operands(); ++i) {
    const Fact& part = op[i];
    if (op.Axis(part.rank()) != part.rank() - 1 ||
        part.dims->back().known() != 1)
      return std::nullopt;
    if (!part.numbers_rows()) continue;
    if (index || !IsMultiple(part)) return std::nullopt;
    index = Index{part.index->stride, part.index->bound, i};
  }
  return index;
}

// Whether each of the indices stays within its own row of operand 0.
bool SelectsOwnRow(const OpUse& op) {
  const Fact& x = op[0];
  const auto& [stride, bound, column] = *op[1].index;
  return x.has_rows() && !x.numbers_rows() && x.repeats.known() == 1 &&
         (*x.dims)[x.row_axis()].Is(stride * Number::Rows()) &&
         Number::Apply("less_equal", {bound, stride}).known() == 1;
}

Fact Select(const OpUse& op) {
  if (!SelectsOwnRow(op)) return op.Mixes();
  const int axis = op[0].row_axis();
  const int column = op[1].index->column;
  Fact result = {.dims = op[1].dims, .repeats = op[1].repeats};
  const Numbers& x = *op[0].dims;
  int64_t end = axis + 1;  // Of the axes that the indices replace.
  if (op.name() == "gather") {
    if (column >= 0 || op.Axis(op[0].rank()) != axis) return op.Mixes();
    result.dims->insert(result.dims->begin(), x.begin(), x.begin() + axis);
  } else {
    end = result.dims->back().known().value_or(0);
    if (op.context().Int("batch_dims") != 0 || end <= axis ||
        end > op[0].rank() || (column < 0 ? end != 1 : column != axis))
      return op.Mixes();
    result.dims->pop_back();
  }
  result.dims->insert(result.dims->end(), x.begin() + end, x.end());
  return result;
}

}  // namespace

Fact FollowRowNumbers(const OpUse& op, Fact result) {
  const std::string_view name = op.name();
  const DType dtype = op.context().result().dtype;
  const bool is_wide = dtype == DType::kI64 || dtype == DType::kI32;
  if (name == "range" && is_wide) return Range(op, std::move(result));
  if ((name == "gather" || name == "gather_nd") && op[1].numbers_rows())
    return Select(op);
  if (result.is_mixed()) return result;
  if ((std::ranges::count(kMoves, name) > 0 || (name == "cast" && is_wide)) &&
      op[0].index && op[0].index->column < 0) {
    result.index = op[0].index;
    return result;
  }
  if (std::ranges::none_of(op.operands(), &Fact::numbers_rows)) return result;
  result.index = name == "add" || name == "mul" ? Arithmetic(op)
                 : name == "concat"             ? Tuples(op)
                                                : std::nullopt;
  if (result.index) return result;
  if (op.context().op().batching != Batching::kElementwise ||
      !result.has_rows())
    return Fact::Mixed(op.instruction(), "depends on the place of each row");
  // Its shape is still of use.
  result.index = Index{Number::Irregular(), Number::Length()};
  return result;
}

}  // namespace mlrt::internal::rows
