// Ops on optionals. While a program runs, an optional is its value or none.

#include "kernels/common/move_rules.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

absl::Status NoneTypes(RuleContext& context) {
  const DType dtype = context.ElementType("dtype");
  context.result() =
      context.Int("is_list") != 0 ? Type::ListOf(dtype) : Type::TensorOf(dtype);
  context.result().is_optional = true;
  return absl::OkStatus();
}

absl::Status NoneShapes(RuleContext& context) {
  context.result().is_vacant = true;
  context.result().shape = Shape();
  return absl::OkStatus();
}

absl::Status PrepareNone(PrepareContext& context) {
  return context.BindValues([](KernelCall& call) { call.result() = Value(); });
}

absl::Status OfTypes(RuleContext& context) {
  const Type& x = context.type(0);
  context.result() = x.Widest();
  context.result().is_optional = true;
  return context.Expect(x.is_tensor() || x.is_list(), 0, "a tensor or a list");
}

absl::Status SameContentShapes(RuleContext& context) {
  const Type& x = context.type(0);
  // A tensor cannot be vacant: optional_get is then sure to fail.
  if (x.is_none() || (x.is_vacant && context.result().is_tensor())) {
    return absl::OkStatus();
  }
  context.result().is_vacant = x.is_vacant;
  context.result().shape = x.shape;
  return absl::OkStatus();
}

absl::Status PreparePassOn(PrepareContext& context) {
  return context.BindValues([](KernelCall& call) {
    if (call.operand(0).is_none()) return Invalid("the optional is empty");
    call.result() = call.Take(0);
    return absl::OkStatus();
  });
}

absl::Status HasTypes(RuleContext& context) {
  context.result() = Type::TensorOf(DType::kBool);
  return absl::OkStatus();
}

absl::Status HasShapes(RuleContext& context) {
  context.result().shape = Shape();
  return absl::OkStatus();
}

absl::Status PrepareHas(PrepareContext& context) {
  return context.Bind(
      [](KernelCall& call) { *call.out<bool>() = !call.operand(0).is_none(); });
}

absl::Status GetTypes(RuleContext& context) {
  if (context.type(0).is_none()) return Invalid("the optional is empty");
  context.result() = context.type(0).Widest();
  context.result().is_optional = false;
  return absl::OkStatus();
}

}  // namespace

void AddOptionalOps(OpRegistry& registry) {
  registry.Add({
      .name = "optional_none",
      .summary = "An empty optional, for a tensor or a list of `dtype`.",
      .attributes = {AttributeSpec::Required("dtype", AttributeKind::kDType),
                     AttributeSpec::Default("is_list", 0)},
      .types = NoneTypes,
      .shapes = NoneShapes,
      .prepare = PrepareNone,
  });
  registry.Add({
      .name = "optional_of",
      .summary = "An optional that holds `x`, a tensor or a list.",
      .operands = {"x"},
      .types = OfTypes,
      .shapes = SameContentShapes,
      .prepare = PreparePassOn,
      .cost = CostOfNothing,
  });
  registry.Add({
      .name = "optional_has",
      .summary = "Whether `optional` holds a value. A plain tensor or list "
                 "counts as one that does.",
      .operands = {"optional"},
      .types = HasTypes,
      .shapes = HasShapes,
      .prepare = PrepareHas,
      .cost = CostOfNothing,
  });
  registry.Add({
      .name = "optional_get",
      .summary = "What `optional` holds, or an error if it is empty.",
      .operands = {"optional"},
      .types = GetTypes,
      .shapes = SameContentShapes,
      .prepare = PreparePassOn,
      .cost = CostOfNothing,
      .may_fail = MayAlwaysFail,
  });
}

}  // namespace mlrt::internal
