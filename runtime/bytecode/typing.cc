#include "runtime/bytecode/typing.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

using Types = std::vector<Type>;

absl::Status ExpectCount(size_t found, size_t expected, std::string_view what) {
  if (found == expected) return absl::OkStatus();
  return Invalid("expected ", expected, " ", what, ", found ", found);
}

template <typename... Pieces>
absl::Status ExpectFits(const Type& found, const Type& expected,
                        const Pieces&... what) {
  if (expected.Accepts(found)) return absl::OkStatus();
  return Invalid(what..., " is ", found, ", which does not fit ", expected);
}

absl::Status CheckLoopAttributes(const Instruction& loop) {
  using Spec = AttributeSpec;
  std::vector<Spec> specs = {
      Spec::Optional(kLoopName, AttributeKind::kString),
      Spec::Optional(kLoopStep, AttributeKind::kInt),
      Spec::Optional(kParallelIterations, AttributeKind::kInt),
      Spec::Optional(kMaxAutoWindow, AttributeKind::kInt)};
  specs.push_back(Spec::Optional(
      loop.opcode == Opcode::kWhile ? kLoopWithinStep : kInvariantSize,
      AttributeKind::kInt));
  MLRT_RETURN_IF_ERROR(CheckAttributes(loop.attributes, specs));
  for (std::string_view name :
       {kLoopStep, kParallelIterations, kMaxAutoWindow}) {
    if (loop.attributes.Get<int64_t>(name, 1) < 1) {
      return Invalid("attribute '", name, "' must be at least 1");
    }
  }
  return absl::OkStatus();
}

// The rules of the instructions that are not ops.
class ControlTyper {
 public:
  ControlTyper(const SymbolTable& symbols, const Function& function,
               const Instruction& instruction)
      : symbols_(symbols), function_(function), instruction_(instruction) {}

  absl::StatusOr<Types> Infer() {
    MLRT_RETURN_IF_ERROR(CheckForm());
    switch (instruction_.opcode) {
      case Opcode::kWhile:
        return While();
      case Opcode::kIf:
        return Branch(DType::kBool, "the condition");
      case Opcode::kCase:
        return Branch(DType::kI64, "the index");
      case Opcode::kCall:
        return Call();
      case Opcode::kAsync:
        return Async();
      case Opcode::kPromise:
        return Promise();
      case Opcode::kSet:
      case Opcode::kForward:
        return Fulfil();
      case Opcode::kAwait:
      case Opcode::kAwaitAll:
        return Await();
      case Opcode::kAsyncWhile:
      case Opcode::kPmap:
        return ParallelLoop();
      default:
        return Access();
    }
  }

 private:
  size_t num_operands() const { return instruction_.operands.size(); }
  const Type& operand(size_t i) const {
    return function_.type(instruction_.operands[i]);
  }

  // Checks the target, the attributes and the number of regions.
  absl::Status CheckForm() {
    const Opcode opcode = instruction_.opcode;
    if (TargetsFunction(opcode)) {
      const int index = symbols_.FunctionIndex(instruction_.target);
      if (index < 0)
        return Invalid("there is no function @", instruction_.target);
      callee_ = &symbols_.module().functions[index];
    } else if (!TargetsVariable(opcode) && !instruction_.target.empty()) {
      return Invalid("takes no @name");
    }
    if (IsLoop(opcode)) {
      MLRT_RETURN_IF_ERROR(CheckLoopAttributes(instruction_));
    } else {
      MLRT_RETURN_IF_ERROR(CheckAttributes(instruction_.attributes, {}));
    }
    const size_t regions = instruction_.regions.size();
    if (opcode == Opcode::kCase && regions > 0) return absl::OkStatus();
    const bool has_one = opcode == Opcode::kWhile || opcode == Opcode::kCase;
    return ExpectCount(regions,
                       opcode == Opcode::kIf ? 2
                       : has_one             ? 1
                                             : 0,
                       "region(s)");
  }

  absl::Status ExpectSelector(DType dtype, std::string_view what) const {
    if (num_operands() == 0) return Invalid(what, " is missing");
    return ExpectFits(operand(0), Type::TensorOf(dtype), what);
  }

  absl::StatusOr<Types> While() const {
    MLRT_RETURN_IF_ERROR(ExpectSelector(DType::kBool, "the first condition"));
    const Region& body = instruction_.regions[0];
    MLRT_RETURN_IF_ERROR(ExpectCount(
        body.arguments.size(), num_operands(),
        "body argument(s): the iteration, then each carried value"));
    MLRT_RETURN_IF_ERROR(ExpectCount(
        body.results.size(), num_operands(),
        "value(s) to yield: the next condition, then each carried value"));
    MLRT_RETURN_IF_ERROR(ExpectFits(function_.type(body.arguments[0]),
                                    Type::Scalar(DType::kI64),
                                    "the iteration"));
    MLRT_RETURN_IF_ERROR(ExpectFits(function_.type(body.results[0]),
                                    Type::TensorOf(DType::kBool),
                                    "the next condition"));
    Types results;
    for (size_t i = 1; i < num_operands(); ++i) {
      const Type& carried = function_.type(body.arguments[i]);
      if (carried.is_promise()) return Invalid("a promise cannot be carried");
      MLRT_RETURN_IF_ERROR(ExpectFits(operand(i), carried,
                                      "the start of carried value ", i - 1));
      MLRT_RETURN_IF_ERROR(ExpectFits(function_.type(body.results[i]), carried,
                                      "the yield for carried value ", i - 1));
      results.push_back(carried);
    }
    return results;
  }

  absl::StatusOr<Types> Branch(DType selector, std::string_view what) const {
    MLRT_RETURN_IF_ERROR(ExpectCount(num_operands(), 1, "operand"));
    MLRT_RETURN_IF_ERROR(ExpectSelector(selector, what));
    Types results;
    for (ValueId id : instruction_.regions[0].results) {
      if (function_.type(id).is_promise())
        return Invalid("a branch cannot yield a promise");
      results.push_back(function_.type(id));
    }
    for (const Region& branch : instruction_.regions) {
      if (!branch.arguments.empty())
        return Invalid("a branch takes no arguments");
      MLRT_RETURN_IF_ERROR(ExpectCount(branch.results.size(), results.size(),
                                       "value(s) from every branch"));
      for (size_t i = 0; i < results.size(); ++i) {
        const Type& yielded = function_.type(branch.results[i]);
        const std::optional<Type> joined = Type::Join(results[i], yielded);
        if (!joined) {
          return Invalid("result ", i, " is ", results[i],
                         " in one branch and ", yielded, " in another");
        }
        results[i] = *joined;
      }
    }
    return results;
  }

  const Type& parameter(size_t i) const {
    return callee_->type(callee_->body.arguments[i]);
  }

  absl::StatusOr<Types> Call() const {
    MLRT_RETURN_IF_ERROR(ExpectCount(
        num_operands(), callee_->body.arguments.size(), "argument(s)"));
    for (size_t i = 0; i < num_operands(); ++i) {
      MLRT_RETURN_IF_ERROR(
          ExpectFits(operand(i), parameter(i), "argument ", i));
    }
    Types results;
    for (const Function::Result& result : callee_->results) {
      results.push_back(result.type);
    }
    return results;
  }

  absl::StatusOr<Types> Async() const {
    MLRT_ASSIGN_OR_RETURN(Types results, Call());
    if (results.empty()) results.push_back(Type::None());
    for (Type& result : results) {
      if (!result.is_direct())
        return Invalid("@", callee_->name, " cannot return ", result);
      result = result.AsFuture();
    }
    return results;
  }

  absl::StatusOr<Types> Promise() const {
    MLRT_RETURN_IF_ERROR(ExpectCount(num_operands(), 0, "operands"));
    MLRT_RETURN_IF_ERROR(ExpectCount(instruction_.results.size(), 2,
                                     "results: a promise and its future"));
    const Type& declared = function_.type(instruction_.results[1]);
    return Types{declared.AsPromise(), declared.AsFuture()};
  }

  absl::StatusOr<Types> Fulfil() const {
    if (num_operands() == 0 || !operand(0).is_promise()) {
      return Invalid("the first operand must be a promise");
    }
    const Type expected = instruction_.opcode == Opcode::kSet
                              ? operand(0).Payload()
                              : operand(0).AsFuture();
    if (num_operands() == 1 && expected.is_none()) return Types();
    MLRT_RETURN_IF_ERROR(ExpectCount(num_operands(), 2, "operands"));
    MLRT_RETURN_IF_ERROR(
        ExpectFits(operand(1), expected, "the second operand"));
    return Types();
  }

  absl::StatusOr<Types> Await() const {
    if (instruction_.opcode == Opcode::kAwait) {
      MLRT_RETURN_IF_ERROR(ExpectCount(num_operands(), 1, "operand"));
    }
    Types results;
    for (size_t i = 0; i < num_operands(); ++i) {
      if (!operand(i).is_future()) {
        return Invalid("operand ", i, " must be a future, not ", operand(i));
      }
      if (!instruction_.results.empty())
        results.push_back(operand(i).Payload());
    }
    return results;
  }

  absl::StatusOr<Types> ParallelLoop() const {
    const bool is_pmap = instruction_.opcode == Opcode::kPmap;
    MLRT_RETURN_IF_ERROR(
        is_pmap ? ExpectSelector(DType::kI64, "max_iterations")
                : ExpectSelector(DType::kBool, "the first condition"));
    const auto invariants =
        instruction_.attributes.Get<int64_t>(kInvariantSize, 0);
    if (invariants < 0 || invariants >= std::ssize(instruction_.operands)) {
      return Invalid("invariant_size is ", invariants, ", but only ",
                     num_operands() - 1, " operand(s) follow the first");
    }
    const size_t carried = NumCarried(instruction_);
    const size_t first_invariant = 2 * carried + (is_pmap ? 2 : 1);
    MLRT_RETURN_IF_ERROR(ExpectCount(
        callee_->body.arguments.size(), first_invariant + invariants,
        is_pmap ? "body parameters: a future and a promise for each flow, the "
                  "counter, the index, then the invariants"
                : "body parameters: the predicate's promise, a future and a "
                  "promise for each carried value, then the invariants"));
    if (!callee_->results.empty())
      return Invalid("a loop's body returns nothing");
    if (is_pmap) {
      for (size_t i : {2 * carried, 2 * carried + 1}) {
        MLRT_RETURN_IF_ERROR(ExpectFits(Type::Scalar(DType::kI64), parameter(i),
                                        "the loop's index"));
      }
    } else {
      MLRT_RETURN_IF_ERROR(ExpectFits(Type::TensorOf(DType::kBool).AsPromise(),
                                      parameter(0), "the predicate"));
    }
    Types results;
    for (size_t i = 0; i < carried; ++i) {
      const size_t first = 2 * i + (is_pmap ? 0 : 1);
      const Type& future = parameter(first);
      if (!future.is_future()) {
        return Invalid("body parameter ", first, " must be a future, not ",
                       future);
      }
      MLRT_RETURN_IF_ERROR(ExpectFits(operand(1 + i), future.Payload(),
                                      "the start of carried value ", i));
      MLRT_RETURN_IF_ERROR(ExpectFits(future.AsPromise(), parameter(first + 1),
                                      "the promise for carried value ", i));
      results.push_back(is_pmap ? future.Payload() : future);
    }
    for (int64_t i = 0; i < invariants; ++i) {
      const Type& invariant = operand(1 + carried + i);
      if (invariant.is_promise())
        return Invalid("a promise cannot be an invariant");
      MLRT_RETURN_IF_ERROR(ExpectFits(invariant, parameter(first_invariant + i),
                                      "invariant ", i));
    }
    return results;
  }

  absl::StatusOr<Types> Access() const {
    const int index = symbols_.VariableIndex(instruction_.target);
    if (index < 0)
      return Invalid("there is no variable @", instruction_.target);
    const Type& type = symbols_.module().variables[index].type;
    const bool is_read = instruction_.opcode == Opcode::kRead;
    MLRT_RETURN_IF_ERROR(
        ExpectCount(num_operands(), is_read ? 0 : 1, "operand(s)"));
    if (is_read) return Types{type};
    MLRT_RETURN_IF_ERROR(ExpectFits(operand(0), type, "the value"));
    return Types();
  }

  const SymbolTable& symbols_;
  const Function& function_;
  const Instruction& instruction_;
  const Function* callee_ = nullptr;
};

absl::Status CheckBody(const Function& function, const Instruction& op) {
  MLRT_RETURN_IF_ERROR(ExpectCount(op.regions.size(), 1, "region"));
  const Region& body = op.regions[0];
  MLRT_RETURN_IF_ERROR(ExpectCount(body.arguments.size(), op.operands.size(),
                                   "argument(s): one for each operand"));
  MLRT_RETURN_IF_ERROR(
      ExpectCount(body.results.size(), op.results.size(), "value(s) to yield"));
  const auto are_tensors = [&](const std::vector<ValueId>& ids) {
    return std::ranges::all_of(
        ids, [&](ValueId id) { return function.type(id).is_tensor(); });
  };
  if (!are_tensors(body.arguments))
    return Invalid("its arguments must be tensors");
  for (size_t i = 0; i < op.operands.size(); ++i) {
    MLRT_RETURN_IF_ERROR(ExpectFits(function.type(op.operands[i]),
                                    function.type(body.arguments[i]),
                                    "operand ", i));
  }
  for (const Instruction& inner : body.instructions) {
    if (inner.opcode != Opcode::kOp || inner.op->prepare == nullptr ||
        inner.op->is_random || inner.op->takes_body ||
        !are_tensors(inner.results)) {
      return Invalid("its region may hold only pure ops on tensors, not ",
                     inner.name());
    }
  }
  if (!Captures(function, op).empty())
    return Invalid("its region may read only its arguments and constants");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ResultTypes> InferResultTypes(const SymbolTable& symbols,
                                             const Function& function,
                                             const Instruction& instruction) {
  if (instruction.opcode == Opcode::kOp)
    return InferResultTypes(function, instruction);
  ResultTypes results;
  MLRT_ASSIGN_OR_RETURN(results.types,
                        ControlTyper(symbols, function, instruction).Infer());
  MLRT_RETURN_IF_ERROR(ExpectCount(instruction.results.size(),
                                   results.types.size(), "result(s)"));
  return results;
}

absl::StatusOr<ResultTypes> InferResultTypes(const Function& function,
                                             const Instruction& op) {
  if (!op.target.empty()) return Invalid("takes no @name");
  Body body;
  if (op.op->takes_body) {
    MLRT_RETURN_IF_ERROR(CheckBody(function, op));
    body = BodyOf(function, op);
  } else if (!op.regions.empty()) {
    return Invalid("takes no region");
  }
  const std::vector<OperandInfo> operands = DescribeOperands(function, op);
  ResultTypes results = {.types = Types(op.results.size())};
  const absl::Span<Type> types = absl::MakeSpan(results.types);
  MLRT_RETURN_IF_ERROR(
      ApplyTypeRule(*op.op, op.attributes, operands, types, &body));
  RuleContext rules(*op.op, op.attributes, operands, types, &body);
  results.shape_error = ApplyShapeRule(rules);
  return results;
}

Body BodyOf(const Function& function, const Instruction& op) {
  Body body;
  absl::flat_hash_map<ValueId, int> index_of;
  const auto number = [&](const std::vector<ValueId>& ids) {
    std::vector<int> indices;
    for (ValueId id : ids) {
      const auto [entry, is_new] = index_of.try_emplace(id, body.values.size());
      const ValueInfo& value = function.values[id];
      if (is_new)
        body.values.push_back({value.type.dtype, value.is_constant()
                                                     ? &value.constant
                                                     : nullptr});
      indices.push_back(entry->second);
    }
    return indices;
  };
  const Region& region = op.regions[0];
  number(region.arguments);
  for (const Instruction& inner : region.instructions) {
    body.nodes.push_back({inner.op, &inner.attributes, number(inner.operands),
                          number(inner.results), inner.location});
  }
  body.results = number(region.results);
  return body;
}

std::vector<OperandInfo> DescribeOperands(const Function& function,
                                          const Instruction& instruction) {
  std::vector<OperandInfo> operands;
  operands.reserve(instruction.operands.size());
  for (ValueId id : instruction.operands) {
    const ValueInfo& value = function.values[id];
    operands.push_back({value.type,
                        value.is_constant() ? &value.constant : nullptr,
                        value.is_constant()});
  }
  return operands;
}

int NumCarried(const Instruction& loop) {
  return static_cast<int>(std::ssize(loop.operands) - 1 -
                          loop.attributes.Get<int64_t>(kInvariantSize, 0));
}

}  // namespace mlrt::internal
