#include "compiler/passes/batching.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/passes/analysis.h"

namespace mlrt::internal {
namespace {

int64_t Renumber(int64_t axis) { return axis < 0 ? axis : axis + 1; }

void RenumberAxes(Builder& b, const Instruction& op, ValueIds& operands,
                  Attributes& attributes) {
  const RuleContext settings = SettingsOf(op);
  if (settings.Has("axis"))
    attributes.Set("axis", Renumber(settings.Int("axis")));
  if (const int index = AxesOperand(*op.op); index >= 0) {
    std::vector<int64_t> axes = b.constant(operands[index]).ToInts();
    std::ranges::transform(axes, axes.begin(), Renumber);
    operands[index] = b.Ints(axes);
  }
}

std::vector<int64_t> BatchedPermutation(const Function& function,
                                        const Instruction& op) {
  std::vector<int64_t> permutation = {0};
  for (int axis : PermutationOf(function, op)) permutation.push_back(1 + axis);
  return permutation;
}

// Replaces the first `count` axes of `x` with `leading`. The result is known to
// have the shape `known`, which reshaping by a computed shape would lose.
ValueId Regroup(Builder& b, ValueId x, int count, ValueIds leading,
                const Shape& known) {
  for (ValueId& dim : leading) dim = b.Op("unsqueeze", {dim, b.Int(0)});
  leading.push_back(
      b.Op("slice", {b.Op("shape", {x}), b.Ints({count}), b.Ints({kMaxRank})}));
  return b.Op("ensure_shape",
              {b.Op("reshape", {x, b.Op("concat", std::move(leading))})},
              {{"shape", std::vector<int64_t>(known.begin(), known.end())}});
}

ValueId EmitOverSamples(Builder& b, const Instruction& op, ValueIds operands,
                        ValueId block_size) {
  const ValueId samples = b.Op("dim", {operands[0]}, {{"axis", int64_t{1}}});
  Shape merged = b.type(op.operands[0]).shape;
  merged[0] = kUnknownDim;
  operands[0] =
      Regroup(b, operands[0], 2, {b.Op("mul", {block_size, samples})}, merged);
  return Regroup(b, b.Op(op.op->name, std::move(operands), op.attributes), 1,
                 {block_size, samples},
                 b.type(op.results[0]).shape.WithAxis(0, kUnknownDim));
}

// Its kernel takes one row at a time.
bool IsSoftmaxOfShortRows(const Function& function, const Instruction& op) {
  constexpr int64_t kMostElements = 16;
  const int64_t count = function.type(op.results[0]).shape.num_elements();
  return op.IsOp("softmax") && count > 0 && count <= kMostElements;
}

// These ops fuse, and then a vector has several rows.
ValueId SpellOutSoftmax(Builder& b, ValueId x, int64_t axis) {
  const auto reduce = [&](std::string_view name, ValueId operand) {
    return b.Op(name, {operand, b.Ints({axis})}, {{"keep_dims", int64_t{1}}});
  };
  const ValueId weights =
      b.Op("exp", {b.Op("sub", {x, reduce("reduce_max", x)})});
  return b.Op("div", {weights, reduce("reduce_sum", weights)});
}

}  // namespace

bool CanBatch(const Function& function, const Instruction& op,
              absl::FunctionRef<bool(ValueId)> varies) {
  if (op.opcode != Opcode::kOp) return false;
  const auto has_room = [&](ValueId id) {
    const Type& type = function.type(id);
    return type.is_tensor() && type.shape.has_rank() &&
           type.shape.rank() < kMaxRank;
  };
  if (!std::ranges::all_of(op.operands, has_room) ||
      !std::ranges::all_of(op.results, has_room))
    return false;
  const int num_varying =
      static_cast<int>(std::ranges::count_if(op.operands, varies));
  if (num_varying == 0) return false;
  const bool only_first_varies = num_varying == 1 && varies(op.operands[0]);
  const auto rank = [&](int i) {
    return function.type(op.operands[i]).shape.rank();
  };
  const Shape& result = function.type(op.results[0]).shape;

  switch (op.op->batching) {
    case Batching::kNone:
      return false;
    case Batching::kElementwise:
      return true;
    case Batching::kAllOperands:
      return num_varying == std::ssize(op.operands);
    case Batching::kMatrices:
      return (only_first_varies && rank(1) <= 2) ||
             (rank(0) >= 2 && rank(1) >= 2 &&
              std::none_of(op.operands.begin() + 2, op.operands.end(), varies));
    case Batching::kRows:
      return only_first_varies && rank(0) >= 1;
    case Batching::kSamples:
      return only_first_varies && op.results.size() == 1;
    case Batching::kPermutation:
      return only_first_varies;
    case Batching::kReshape:
      // With the wrong number of elements, a block might fit where a row fails.
      return only_first_varies &&
             function.type(op.operands[0]).shape.is_static() &&
             function.values[op.operands[1]].is_constant() &&
             result.num_elements() > 0;
    case Batching::kFirstOperand:
    case Batching::kGather:
      break;
  }
  const int axes = AxesOperand(*op.op);
  return only_first_varies &&
         (axes < 0 || (axes < std::ssize(op.operands) &&
                       function.values[op.operands[axes]].is_constant()));
}

ValueIds EmitBatched(Builder& b, const Instruction& op,
                     absl::FunctionRef<bool(ValueId)> varies,
                     absl::FunctionRef<ValueId(ValueId)> block_of,
                     ValueId block_size) {
  ValueIds operands = op.operands;
  for (ValueId& id : operands) id = varies(id) ? block_of(id) : id;
  Attributes attributes = op.attributes;
  const Shape result = b.type(op.results[0]).shape;

  if (IsSoftmaxOfShortRows(b.function(), op))
    return {
        SpellOutSoftmax(b, operands[0], Renumber(SettingsOf(op).Int("axis")))};
  switch (op.op->batching) {
    case Batching::kElementwise:
    case Batching::kMatrices:
      // The new axis must stand before every axis that broadcasting adds.
      for (size_t i = 0; i < operands.size(); ++i) {
        const int missing = result.rank() - b.type(op.operands[i]).shape.rank();
        if (!varies(op.operands[i]) || missing <= 0) continue;
        std::vector<int64_t> axes(missing);
        std::iota(axes.begin(), axes.end(), 1);
        operands[i] = b.Op("unsqueeze", {operands[i], b.Ints(axes)});
      }
      break;
    case Batching::kSamples:
      return {EmitOverSamples(b, op, std::move(operands), block_size)};
    case Batching::kPermutation:
      attributes.Set("perm", BatchedPermutation(b.function(), op));
      break;
    case Batching::kReshape:
      operands[1] = b.Ints(result.WithAxis(0, -1).dims());
      attributes = {};
      break;
    default:
      RenumberAxes(b, op, operands, attributes);
  }
  return b.MultiOp(op.op->name, static_cast<int>(op.results.size()),
                   std::move(operands), std::move(attributes));
}

}  // namespace mlrt::internal
