#ifndef MLRT_COMPILER_IR_BUILDER_H_
#define MLRT_COMPILER_IR_BUILDER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "runtime/bytecode/module.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {

using ValueIds = std::vector<ValueId>;

// Appends instructions to a region, working out their types as it goes.
//
//   Builder b(ops, symbols, function, function.body);
//   ValueId y = b.Op("add", {b.Op("matmul", {x, w}), bias});
//   MLRT_RETURN_IF_ERROR(b.status());
//
// The first error sticks, so that calls can nest. After one, the ids that come
// back are still safe to pass on and to ask about. Adding a value moves the
// function's table, so types and constants are returned by value.
class Builder {
 public:
  // `function` need not be in the module of `symbols` yet, but its callees
  // must.
  Builder(const OpRegistry& ops, const SymbolTable& symbols, Function& function,
          Region& region)
      : ops_(ops), symbols_(symbols), function_(function), region_(&region) {}

  // A builder for another region of the same function, with a status of its
  // own.
  Builder In(Region& region) const {
    Builder other(ops_, symbols_, function_, region);
    other.location_ = location_;
    return other;
  }

  const absl::Status& status() const { return status_; }
  // Keeps `error`, with the present location before it.
  void Fail(const absl::Status& error);
  void TakeStatusOf(const Builder& other) { status_.Update(other.status_); }
  // Stands for a value that an error left unmade.
  ValueId Placeholder() {
    return function_.AddValue(Type::TensorOf(DType::kF32));
  }

  // Instructions added from now on say that they come from `location`.
  void set_location(std::string location) { location_ = std::move(location); }
  const std::string& location() const { return location_; }

  Function& function() { return function_; }
  Type type(ValueId id) const { return function_.type(id); }
  DType dtype(ValueId id) const { return function_.type(id).dtype; }
  // None unless `id` is a constant.
  Value constant(ValueId id) const { return function_.values[id].constant; }

  ValueId Constant(Value tensor) {
    return function_.AddConstant(std::move(tensor));
  }
  ValueId Bool(bool value) { return Constant(Value::Of(value)); }
  ValueId Int(int64_t value) { return Constant(Value::Of(value)); }
  ValueId Ints(absl::Span<const int64_t> values) {
    return Constant(Value::OfInts(values));
  }
  // A scalar of any type but f16 and bf16.
  ValueId Number(DType dtype, double value);

  ValueId Op(std::string_view name, ValueIds operands,
             Attributes attributes = {}) {
    return MultiOp(name, 1, std::move(operands), std::move(attributes))[0];
  }
  ValueIds MultiOp(std::string_view name, int num_results, ValueIds operands,
                   Attributes attributes = {});

  // Adds a `while` of `count` (an i64 scalar) iterations. `body` is called
  // once, with this builder adding to the loop's region, and returns the next
  // carried values. Nothing is assumed of their shapes: InferTypes() finds them
  // later.
  ValueIds For(
      ValueId count, const ValueIds& initial,
      absl::FunctionRef<ValueIds(ValueId iteration, const ValueIds& carried)>
          body,
      Attributes attributes = {});
  ValueIds If(ValueId condition, absl::FunctionRef<ValueIds()> then_branch,
              absl::FunctionRef<ValueIds()> else_branch);

  // Adds any instruction, and makes its `num_results` results.
  ValueIds Add(Instruction instruction, size_t num_results);
  // Adds an instruction that already has its results.
  void Append(Instruction instruction) {
    region_->instructions.push_back(std::move(instruction));
  }
  // A region for Add(). `fill` adds its instructions and returns its results.
  Region MakeRegion(ValueIds arguments, absl::FunctionRef<ValueIds()> fill);

  // Has the instruction just added define `ids`, in place of its results.
  void RenameLastResults(const ValueIds& ids) {
    if (status_.ok()) region_->instructions.back().results = ids;
  }

 private:
  const OpRegistry& ops_;
  const SymbolTable& symbols_;
  Function& function_;
  Region* region_;
  int depth_ = 0;
  std::string location_;
  absl::Status status_;
};

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_IR_BUILDER_H_
