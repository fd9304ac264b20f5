#include "compiler/ir/builder.h"

#include <string>
#include <string_view>
#include <utility>

#include "runtime/base/status.h"
#include "runtime/bytecode/typing.h"

namespace mlrt::internal {

void Builder::Fail(const absl::Status& error) {
  if (status_.ok())
    status_ = location_.empty() ? error : WithContext(error, location_);
}

ValueId Builder::Number(DType dtype, double value) {
  if (IsHalf(dtype))
    return Op("cast", {Number(DType::kF32, value)}, {{"to", dtype}});
  return Constant(VisitNumberOrBool(
      dtype, [&]<typename T>(T) { return Value::Of(static_cast<T>(value)); }));
}

ValueIds Builder::MultiOp(std::string_view name, int num_results,
                          ValueIds operands, Attributes attributes) {
  const OpDef* op = ops_.Find(name);
  if (op == nullptr) Fail(Unsupported("there is no op named ", name));
  return Add({.op = op,
              .operands = std::move(operands),
              .attributes = std::move(attributes)},
             num_results);
}

ValueIds Builder::For(
    ValueId count, const ValueIds& initial,
    absl::FunctionRef<ValueIds(ValueId, const ValueIds&)> body,
    Attributes attributes) {
  Instruction loop = {.opcode = Opcode::kWhile,
                      .operands = {Op("less", {Int(0), count})},
                      .attributes = std::move(attributes)};
  const ValueId iteration = function_.AddValue(Type::Scalar(DType::kI64));
  ValueIds arguments = {iteration};
  for (ValueId id : initial) {
    loop.operands.push_back(id);
    arguments.push_back(function_.AddValue(type(id).Widest()));
  }
  loop.regions.push_back(MakeRegion(arguments, [&] {
    ValueIds next =
        body(iteration, ValueIds(arguments.begin() + 1, arguments.end()));
    next.insert(next.begin(),
                Op("less", {Op("add", {iteration, Int(1)}), count}));
    return next;
  }));
  return Add(std::move(loop), initial.size());
}

ValueIds Builder::If(ValueId condition,
                     absl::FunctionRef<ValueIds()> then_branch,
                     absl::FunctionRef<ValueIds()> else_branch) {
  Instruction branch = {.opcode = Opcode::kIf, .operands = {condition}};
  branch.regions.push_back(MakeRegion({}, then_branch));
  branch.regions.push_back(MakeRegion({}, else_branch));
  const size_t num_results = branch.regions[0].results.size();
  return Add(std::move(branch), num_results);
}

ValueIds Builder::Add(Instruction instruction, size_t num_results) {
  ValueIds results(num_results);
  for (ValueId& id : results) id = Placeholder();
  if (!status_.ok()) return results;
  instruction.results = results;
  if (instruction.location.empty()) instruction.location = location_;
  absl::StatusOr<ResultTypes> inferred =
      InferResultTypes(symbols_, function_, instruction);
  if (!inferred.ok()) {
    Fail(WithContext(inferred.status(), instruction.name()));
    return results;
  }
  for (size_t i = 0; i < num_results; ++i) {
    function_.values[results[i]].type = inferred->types[i];
  }
  Append(std::move(instruction));
  return results;
}

Region Builder::MakeRegion(ValueIds arguments,
                           absl::FunctionRef<ValueIds()> fill) {
  Region region = {.arguments = std::move(arguments)};
  if (depth_ == kMaxRegionDepth) {
    Fail(Invalid("loops and branches nest deeper than the limit of ",
                 kMaxRegionDepth));
    return region;
  }
  Region* const outer = std::exchange(region_, &region);
  const std::string outer_location = location_;
  ++depth_;
  region.results = fill();
  --depth_;
  location_ = outer_location;
  region_ = outer;
  return region;
}

}  // namespace mlrt::internal
