#include "compiler/tensorflow/initializer.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "compiler/tensorflow/variables.h"
#include "runtime/base/status.h"
#include "runtime/op/evaluate.h"
#include "runtime/op/rule_context.h"
#include "runtime/value/memory.h"

namespace mlrt::internal::tensorflow {
namespace {

using Values = std::vector<Value>;

constexpr int kMostSeconds = 5;
constexpr double kNanosPerStep = 2000;
constexpr double kNanosPerByte = 0.25;

// An op's own estimate, if its operands decide the shapes of its results.
double EstimatedNanos(const Instruction& op, const Values& operands) {
  std::vector<OperandInfo> infos;
  for (const Value& value : operands)
    infos.push_back({Type::Of(value), &value});
  std::vector<Type> results(op.results.size());
  if (!ApplyTypeRule(*op.op, op.attributes, infos, absl::MakeSpan(results))
           .ok())
    return 0;
  RuleContext rules(*op.op, op.attributes, infos, absl::MakeSpan(results));
  const auto is_static = [](const Type& type) {
    return type.is_tensor() && type.shape.is_static();
  };
  return std::ranges::all_of(infos, is_static, &OperandInfo::type) &&
                 ApplyShapeRule(rules).ok() &&
                 std::ranges::all_of(results, is_static)
             ? EstimateCost(rules)
             : 0;
}

class Runner {
 public:
  Runner(const Module& module, double& nanos) : nanos_(nanos) {
    for (const ValueInfo& value : module.functions[0].values)
      values_.push_back(value.constant);
    for (const Variable& variable : module.variables)
      variables[variable.name] = variable.initial;
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() { budget_->Close(); }

  absl::StatusOr<Values> Run(const Region& region, const Values& arguments) {
    MLRT_RETURN_IF_ERROR(Spend(kNanosPerStep));
    Store(region.arguments, arguments);
    for (const Instruction& instruction : region.instructions) {
      MLRT_RETURN_IF_ERROR(Spend(kNanosPerStep));
      MLRT_ASSIGN_OR_RETURN(const Values results,
                            Step(instruction, Load(instruction.operands)));
      Store(instruction.results, results);
    }
    return Load(region.results);
  }

  std::map<std::string, Value> variables;

 private:
  Values Load(const std::vector<ValueId>& ids) const {
    Values loaded;
    for (ValueId id : ids) loaded.push_back(values_[id]);
    return loaded;
  }
  void Store(const std::vector<ValueId>& ids, const Values& from) {
    for (size_t i = 0; i < ids.size(); ++i) values_[ids[i]] = from[i];
  }

  absl::Status Spend(double nanos) {
    nanos_ += nanos;
    if (nanos_ <= kMostSeconds * 1e9) return absl::OkStatus();
    return Invalid("the init op would take more than the limit of about ",
                   kMostSeconds, " seconds");
  }

  absl::StatusOr<Values> Step(const Instruction& instruction, Values operands) {
    const std::vector<Region>& regions = instruction.regions;
    switch (instruction.opcode) {
      case Opcode::kRead:
        return Values{variables[instruction.target]};
      case Opcode::kAssign:
        variables[instruction.target] = operands[0];
        return Values();
      case Opcode::kIf:
        return Run(regions[operands[0].IntAt(0) != 0 ? 0 : 1], {});
      case Opcode::kCase:
        return Run(regions[std::min<uint64_t>(operands[0].IntAt(0),
                                              regions.size() - 1)],
                   {});
      case Opcode::kWhile:
        for (int64_t i = 0; operands[0].IntAt(0) != 0; ++i) {
          operands[0] = Value::Of(i);
          MLRT_ASSIGN_OR_RETURN(operands, Run(regions[0], operands));
        }
        return Values(operands.begin() + 1, operands.end());
      default:
        return Apply(instruction, std::move(operands));
    }
  }

  absl::StatusOr<Values> Apply(const Instruction& op, Values operands) {
    const double estimate = EstimatedNanos(op, operands);
    // Without one, the op may at worst read all that is held.
    MLRT_RETURN_IF_ERROR(Spend(
        estimate > 0 ? estimate
                     : kNanosPerByte * static_cast<double>(budget_->used())));
    absl::StatusOr<Values> results =
        Evaluate(*op.op, std::move(operands), op.attributes,
                 {.num_results = static_cast<int>(op.results.size()),
                  .budget = budget_});
    if (results.ok()) return results;
    return Invalid(op.location, ": ", results.status().message());
  }

  double& nanos_;
  Values values_;
  MemoryBudget* const budget_ = MemoryBudget::Open(2 * kMostInitialBytes);
};

}  // namespace

absl::StatusOr<std::map<std::string, Value>> RunInitializer(
    const Module& module, double& nanos) {
  Runner runner(module, nanos);
  MLRT_RETURN_IF_ERROR(runner.Run(module.functions[0].body, {}).status());
  return std::move(runner.variables);
}

}  // namespace mlrt::internal::tensorflow
