// The op `attention`.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include "kernels/attention/kernel.h"
#include "kernels/attention/operands.h"
#include "kernels/common/move_rules.h"
#include "runtime/base/status.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace attention {
namespace {

absl::Status Types(RuleContext& context) {
  const DType keys =
      IsHalf(context.dtype(kKeys)) ? context.dtype(kKeys) : DType::kF32;
  const DType wanted[] = {DType::kF32,  keys,        keys,        DType::kF32,
                          DType::kBool, DType::kI64, DType::kI64, DType::kI64};
  for (int i = 0; i < context.num_operands(); ++i)
    MLRT_RETURN_IF_ERROR(context.ExpectTensor(i, wanted[i]));
  for (const auto& [name, most] : {std::pair{"group", kMaxElements},
                                   {"time_first", 15},
                                   {"zero_rows", 2}}) {
    if (context.Int(name) < 0 || context.Int(name) > most)
      return Invalid(name, " must be from 0 to ", most, ", not ",
                     context.Int(name));
  }
  context.result() = Type::TensorOf(DType::kF32);
  return absl::OkStatus();
}

absl::Status Shapes(RuleContext& context) {
  MLRT_ASSIGN_OR_RETURN(const Sizes sizes, Sizes::Of(context));
  Shape& result = context.result().shape = {sizes.batch, sizes.heads,
                                            sizes.queries, sizes.value_size};
  if (HasTimeFirst(context, kResult)) std::swap(result[1], result[2]);
  return absl::OkStatus();
}

absl::Status Prepare(PrepareContext& context) {
  if (context.result().shape.num_elements() == 0) {
    return context.Bind([counts = Counts(context)](KernelCall& call) {
      return counts.Read(call).status();
    });
  }
  MLRT_ASSIGN_OR_RETURN(const Sizes sizes, Sizes::Of(context));
  return BindKernel(context, sizes);
}

// A cost may be asked for shapes that are guesses, and do not fit together.
Sizes RoughSizes(const RuleContext& context) {
  const Shape result = ShapeByHead(context, kResult);
  const Shape keys = StoredShape(context, kKeys);
  return {result[0], result[1], result[2], std::max<int64_t>(keys[2], 1),
          keys[3],   result[3]};
}

double Pairs(const Sizes& sizes) {
  return static_cast<double>(sizes.batch * sizes.heads * sizes.queries) *
         static_cast<double>(sizes.keys);
}

double Cost(const RuleContext& context) {
  const Sizes sizes = RoughSizes(context);
  return Nanos(sizes, Pairs(sizes)) + CostOfWritingResult(context);
}

double Operations(const RuleContext& context) {
  Sizes sizes = RoughSizes(context);
  if (context.num_operands() > kNumKeys && context.value(kNumKeys) != nullptr)
    sizes.keys = context.value(kNumKeys)->IntAt(0);
  return 2 * Pairs(sizes) *
         static_cast<double>(sizes.key_size + sizes.value_size);
}

}  // namespace
}  // namespace attention

void AddAttentionOps(OpRegistry& registry) {
  registry.Add({
      .name = "attention",
      .summary =
          "softmax(scores) times `values`, in f32 and without holding the "
          "scores. "
          "Those are `scale` times the products of queries and keys, then "
          "squashed "
          "by tanh to within a positive `soft_cap`, then `fill` where not "
          "`visible`, then plus `bias`. The first three operands and the "
          "result are "
          "[batch, heads, time, size], and bits 0 to 3 of `time_first` swap "
          "their "
          "middle axes. A head of keys and values, which may be f16 or bf16, "
          "serves "
          "`group` neighboring heads, or with 0 an equal share. Otherwise all "
          "broadcast. spans[batch, queries, 2] limits each query to the keys "
          "from "
          "its first number up to its second. Hidden keys may be left unread. "
          "A "
          "query that sees none gives NaN, or zeros if `zero_rows` is 1; with "
          "2, "
          "so does one whose softmax is NaN. The last two say how many of the "
          "keys and of the values count, in a cache with room to spare.",
      .operands = {"queries", "keys", "values", "bias", "visible", "spans",
                   "num_keys", "num_values"},
      .optional_operands = 5,
      .attributes = {AttributeSpec::Default("scale", 1.0),
                     AttributeSpec::Default("soft_cap", 0.0),
                     AttributeSpec::Default(
                         "fill", -std::numeric_limits<double>::infinity()),
                     AttributeSpec::Default("group", int64_t{1}),
                     AttributeSpec::Default("time_first", int64_t{0}),
                     AttributeSpec::Default("zero_rows", int64_t{0})},
      .types = attention::Types,
      .shapes = attention::Shapes,
      .prepare = attention::Prepare,
      .cost = attention::Cost,
      .operations = attention::Operations,
      .may_fail =
          [](const RuleContext& context) {
            return context.num_operands() > attention::kNumKeys;
          },
  });
}

}  // namespace mlrt::internal
