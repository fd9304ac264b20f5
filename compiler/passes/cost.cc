#include "compiler/passes/cost.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "runtime/bytecode/typing.h"
#include "runtime/op/rule_context.h"

namespace mlrt::internal {
namespace {

constexpr int64_t kGuessedDim = 16;
constexpr double kGuessedTrips = 32;
constexpr double kScalarNanos = 2;
constexpr double kOutsideWaitNanos = 1e6;
constexpr double kMostNanos = 1e15;
constexpr int kDeepestCall = 16;

Type Guess(Type type) {
  if (!type.is_tensor()) return type;
  if (!type.shape.has_rank()) type.shape = Shape::OfRank(2);
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    if (type.shape[axis] != kUnknownDim) continue;
    type.shape[axis] = kGuessedDim;
    if (!type.shape.is_within_limit()) type.shape[axis] = 1;
  }
  return type;
}

double CostOfOp(const Function& function, const Instruction& instruction) {
  const OpDef& op = *instruction.op;
  if (op.start != nullptr) return kOutsideWaitNanos;
  if (op.takes_body) {
    double nanos = kCallNanos;
    for (const Instruction& inner : instruction.regions[0].instructions)
      nanos += std::max(CostOfOp(function, inner) - kNanosSavedByFusion,
                        kScalarNanos);
    return nanos;
  }
  if (op.scalar_form != ScalarForm::kNone &&
      function.type(instruction.results[0]).is_scalar())
    return kScalarNanos;
  std::vector<OperandInfo> operands = DescribeOperands(function, instruction);
  std::vector<Type> results;
  bool all_are_ranked = true;
  const auto guess = [&](Type& type) {
    all_are_ranked &= !type.is_tensor() || type.shape.has_rank();
    type = Guess(type);
  };
  for (OperandInfo& operand : operands) guess(operand.type);
  for (ValueId id : instruction.results)
    guess(results.emplace_back(function.type(id)));
  // An op's own cost rule may count on the ranks that its shape rule demands.
  std::vector<Type> checked = results;
  if (all_are_ranked) {
    const std::vector<OperandInfo> declared =
        DescribeOperands(function, instruction);
    RuleContext rules(op, instruction.attributes, declared,
                      absl::MakeSpan(checked));
    if (ApplyShapeRule(rules).ok()) {
      return EstimateCost(RuleContext(op, instruction.attributes, operands,
                                      absl::MakeSpan(results)));
    }
  }
  const OpDef plain;
  return EstimateCost(RuleContext(plain, instruction.attributes, operands,
                                  absl::MakeSpan(results)));
}

// The trip count, if the loop's last test compares its count with a constant.
std::optional<int64_t> ConstantTrips(const Function& function,
                                     const Region& body) {
  for (const Instruction& instruction : body.instructions) {
    if (instruction.IsOp("less") && instruction.results[0] == body.results[0]) {
      return ConstantInt(function, instruction.operands[1]);
    }
  }
  return std::nullopt;
}

}  // namespace

double CostModel::Of(const Function& function, const Instruction& instruction) {
  const auto trips = [](std::optional<int64_t> known) {
    return known ? std::max(static_cast<double>(*known), 1.0) : kGuessedTrips;
  };
  switch (instruction.opcode) {
    case Opcode::kOp:
      return CostOfOp(function, instruction);
    case Opcode::kWhile:
      // A block's size shows in batched work as an unknown dimension.
      if (instruction.attributes.Find(kLoopWithinStep) != nullptr) {
        return kGuessedDim * Of(function, instruction.regions[0]);
      }
      return trips(ConstantTrips(function, instruction.regions[0])) *
             Of(function, instruction.regions[0]);
    case Opcode::kPmap:
      return trips(ConstantInt(function, instruction.operands[0])) *
             OfCallee(instruction);
    case Opcode::kAsyncWhile:
      return kGuessedTrips * OfCallee(instruction);
    case Opcode::kCall:
      return OfCallee(instruction);
    default:
      break;
  }
  double costliest = kScalarNanos;
  for (const Region& branch : instruction.regions)
    costliest = std::max(costliest, Of(function, branch));
  return costliest;
}

double CostModel::Of(const Function& function, const Region& region) {
  double total = kScalarNanos;
  for (const Instruction& instruction : region.instructions)
    total += Of(function, instruction);
  return std::min(total, kMostNanos);
}

double CostModel::OfCallee(const Instruction& call) {
  if (const auto known = function_costs_.find(call.target);
      known != function_costs_.end()) {
    return known->second;
  }
  const int index = symbols_.FunctionIndex(call.target);
  if (index < 0 || depth_ == kDeepestCall) return kScalarNanos;
  const Function& callee = symbols_.module().functions[index];
  Record(call.target, kScalarNanos);  // For a call of itself.
  ++depth_;
  const double cost = Of(callee, callee.body);
  --depth_;
  Record(call.target, cost);
  return cost;
}

double GuessBytes(const Type& type) {
  if (!type.is_tensor()) return 0;
  double bytes = static_cast<double>(SizeOf(type.dtype));
  for (int64_t dim : Guess(type).shape) bytes *= static_cast<double>(dim);
  return bytes;
}

}  // namespace mlrt::internal
