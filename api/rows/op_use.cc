#include "api/rows/op_use.h"

#include <optional>
#include <utility>
#include <vector>

namespace mlrt::internal::rows {
namespace {

Shape Narrowed(Shape shape, const Shape& other) {
  if (!shape.has_rank()) return other;
  const Shape given = shape;
  for (int axis = 0; axis < shape.rank() && shape.rank() == other.rank();
       ++axis) {
    if (shape[axis] == kUnknownDim) shape[axis] = other[axis];
  }
  return shape.is_within_limit() ? shape : given;
}

}  // namespace

OpUse::OpUse(const Function& function, const Instruction& instruction,
             Facts operands)
    : instruction_(instruction),
      operands_(std::move(operands)),
      values_(operands_.size()),
      infos_(operands_.size()),
      results_(instruction.results.size()),
      context_(*instruction.op, instruction.attributes, infos_,
               absl::MakeSpan(results_)) {
  for (int i = 0; i < num_operands(); ++i) {
    Type& type = infos_[i].type = function.type(instruction.operands[i]);
    if (!type.is_tensor()) continue;
    type.shape = Narrowed(type.shape, operands_[i].shape());
    values_[i] = function.values[instruction.operands[i]].constant;
    if (values_[i].is_none()) values_[i] = operands_[i].ToValue(type.dtype);
    if (!values_[i].is_none()) infos_[i] = {Type::Of(values_[i]), &values_[i]};
  }
  // An op that must fail has no results, so anything is true of them.
  if (ApplyTypeRule(*instruction.op, instruction.attributes, infos_,
                    absl::MakeSpan(results_))
          .ok())
    ApplyShapeRule(context_).IgnoreError();
  for (size_t i = 0; i < results_.size(); ++i) {
    Type declared = function.type(instruction.results[i]);
    declared.shape = Narrowed(declared.shape, results_[i].shape);
    results_[i] = declared;
  }
}

int OpUse::Axis(int rank) const { return AxisIn(context_.Int("axis"), rank); }

std::optional<std::vector<int>> OpUse::Axes(int i, int rank) const {
  if (values_[i].is_none()) return std::nullopt;
  std::vector<int> axes;
  for (const int64_t axis : values_[i].ToInts()) {
    if (axes.emplace_back(AxisIn(axis, rank)) < 0) return std::nullopt;
  }
  return axes;
}

}  // namespace mlrt::internal::rows
