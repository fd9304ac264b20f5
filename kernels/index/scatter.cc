// Ops that write into a tensor at indices. Updates are applied in order, so the
// last of several at one index wins, and sums always round the same way.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

#include "kernels/common/copy.h"
#include "kernels/common/move_rules.h"
#include "kernels/common/native_forms.h"
#include "kernels/common/native_update.h"
#include "kernels/common/scalar_math.h"
#include "kernels/index/indices.h"
#include "kernels/index/native_indices.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

enum class Reduction : uint8_t { kNone, kAdd, kMul, kMin, kMax };

absl::StatusOr<Reduction> ReductionOf(const RuleContext& context) {
  constexpr std::string_view kNames[] = {"none", "add", "mul", "min", "max"};
  const auto* found = std::ranges::find(kNames, context.String("reduction"));
  if (found != std::end(kNames)) return static_cast<Reduction>(found - kNames);
  return Invalid("unknown reduction '", context.String("reduction"), "'");
}

template <typename T>
void Combine(Reduction reduction, std::byte* to, const std::byte* from,
             int64_t bytes) {
  const auto apply = [&](auto combine) {
    auto* targets = reinterpret_cast<T*>(to);
    const auto* updates = reinterpret_cast<const T*>(from);
    for (size_t i = 0; i < bytes / sizeof(T); ++i) {
      targets[i] = combine(updates[i], targets[i]);
    }
  };
  switch (reduction) {
    case Reduction::kAdd:
      return apply([](T a, T b) { return scalar::Add(a, b); });
    case Reduction::kMul:
      return apply([](T a, T b) { return scalar::Mul(a, b); });
    case Reduction::kMin:
      return apply([](T a, T b) { return scalar::Min(a, b); });
    default:
      return apply([](T a, T b) { return scalar::Max(a, b); });
  }
}

// The op's cost leaves this copy out, so a large one must look for a stop.
absl::Status MakeWritable(KernelCall& call, Value& tensor) {
  if (tensor.is_writable()) return absl::OkStatus();
  MLRT_ASSIGN_OR_RETURN(
      Value copy,
      Value::Allocate(tensor.dtype(), tensor.shape(), call.budget()));
  MLRT_RETURN_IF_ERROR(CopyRuns(call.host(), copy.mutable_data<std::byte>(),
                                tensor.data<std::byte>(),
                                static_cast<int64_t>(tensor.num_bytes()), {}));
  tensor = std::move(copy);
  return absl::OkStatus();
}

// Applies the updates, which are runs of bytes, to operand 0.
class Scatterer {
 public:
  Scatterer(const RuleContext& context, int64_t count, int64_t run_bytes)
      : count_(run_bytes == 0 ? 0 : count),
        run_bytes_(run_bytes),
        reduction_(*ReductionOf(context)),
        combine_(reduction_ == Reduction::kNone
                     ? nullptr
                     : VisitNumberOrBool(context.dtype(0), []<typename T>(T) {
                         return &Combine<T>;
                       })) {}

  absl::Status Run(KernelCall& call, const Positions& positions) const {
    Value& result = PassOnFirstOperand(call, 3);
    MLRT_RETURN_IF_ERROR(MakeWritable(call, result));
    auto* target = result.mutable_data<std::byte>();
    const auto* update = call.in<std::byte>(2);
    int64_t unchecked_bytes = 0;
    for (int64_t i = 0; i < count_; ++i, update += run_bytes_) {
      std::byte* to = target + positions.data()[i] * run_bytes_;
      if (reduction_ == Reduction::kNone) {
        CopyRun(to, update, run_bytes_);
      } else {
        combine_(reduction_, to, update, run_bytes_);
      }
      unchecked_bytes += run_bytes_;
      if (unchecked_bytes > kCopyTileBytes) {
        MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
        unchecked_bytes = 0;
      }
    }
    return absl::OkStatus();
  }

 private:
  int64_t count_;
  int64_t run_bytes_;
  Reduction reduction_;
  void (*combine_)(Reduction, std::byte*, const std::byte*, int64_t);
};

absl::Status ScatterTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(0));
  MLRT_RETURN_IF_ERROR(context.ExpectInteger(1));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(2, context.dtype(0)));
  MLRT_ASSIGN_OR_RETURN(const Reduction reduction, ReductionOf(context));
  if (reduction != Reduction::kNone && !IsNumberOrBool(context.dtype(0))) {
    return Unsupported("a reduction on ", context.dtype(0));
  }
  context.result() = Type::TensorOf(context.dtype(0));
  return absl::OkStatus();
}

absl::Status ScatterShapes(RuleContext& context,
                           absl::StatusOr<Shape> updates) {
  MLRT_RETURN_IF_ERROR(updates.status());
  context.result().shape = context.shape(0);
  if (Shape both = *updates; Refine(both, context.shape(2))) {
    return absl::OkStatus();
  }
  return Invalid("the updates have shape ", context.shape(2),
                 ", but the indices call for ", *updates);
}

absl::Status ScatterNdShapes(RuleContext& context) {
  return ScatterShapes(context, ShapeAtTuples(context, 0));
}

absl::Status PrepareScatterNd(PrepareContext& context) {
  const IndexSpace space = IndexSpace::OfTuples(context, 0);
  const Scatterer scatterer(context, space.num_tuples,
                            BytesFrom(context.type(0), space.dims.rank()));
  return context.BindValues([space, scatterer](KernelCall& call) {
    Positions positions;
    MLRT_RETURN_IF_ERROR(positions.Resolve(call, space));
    return scatterer.Run(call, positions);
  });
}

absl::Status ScatterElementsShapes(RuleContext& context) {
  return ScatterShapes(context, ShapeAtElements(context));
}

absl::Status PrepareScatterElements(PrepareContext& context) {
  const int rank = context.shape(0).rank();
  const int axis = *AxisAttribute(context, rank);
  const IndexSpace space = IndexSpace::OfAxis(context, axis);
  const Scatterer scatterer(context, space.num_tuples,
                            BytesFrom(context.type(0), rank));
  return context.BindValues([space, axis, scatterer](KernelCall& call) {
    Positions positions;
    MLRT_RETURN_IF_ERROR(positions.ResolveElements(call, space, axis));
    return scatterer.Run(call, positions);
  });
}

// In place, as it is in the loops whose cost matters.
double ScatterCost(const RuleContext& context) {
  return CostOfCopying(BytesFrom(context.type(2), 0)) +
         2 * static_cast<double>(context.shape(1).num_elements());
}

native::Elements NativeCombine(native::Builder& builder, Reduction reduction,
                               DType dtype, native::Elements updates,
                               const native::Elements& old) {
  using native::Op;
  // In the order of Reduction, after kNone.
  constexpr Op kOps[] = {Op::kAdd, Op::kMul, Op::kMin, Op::kMax};
  const Op op = kOps[static_cast<int>(reduction) - 1];
  if (IsFloat(dtype)) {
    if (reduction >= Reduction::kMin) builder.GuardAgainstNan(updates, dtype);
    return builder.Map(op, dtype, updates, old);
  }
  for (size_t i = 0; i < updates.size(); ++i) {
    const native::Id a = builder.IntegerOf(updates[i], dtype);
    const native::Id b = builder.IntegerOf(old[i], dtype);
    if (reduction < Reduction::kMin) {
      // The store wraps it around.
      updates[i] = builder.OfInteger(builder.Integer(op, a, b));
      continue;
    }
    const native::Id is_less =
        builder.Compare(dtype == DType::kU64 ? native::Condition::kBelow
                                             : native::Condition::kLess,
                        a, b);
    updates[i] = builder.OfInteger(reduction == Reduction::kMin
                                       ? builder.Select(is_less, a, b)
                                       : builder.Select(is_less, b, a));
  }
  return updates;
}

template <NativeRuns (*kFindRuns)(NativeContext&)>
void NativeScatter(NativeContext& context) {
  const Reduction reduction = *ReductionOf(context);
  const DType dtype = context.dtype(0);
  const bool replaces = reduction == Reduction::kNone;
  const NativeRuns runs = kFindRuns(context);
  NativeUpdate update(context, {/*operand=*/2, runs.count(), runs.length()});
  if (replaces && !update.is_in_place() && context.constant(1) != nullptr)
    return MoveElements(context, 0b101);
  if (!update.is_possible() || !(replaces || IsNumber(dtype))) return;
  if (replaces) return update.SetResult(runs.Positions());
  update.SetResult(runs.Positions(),
                   std::bind_front(NativeCombine, std::ref(context.builder()),
                                   reduction, dtype));
}

}  // namespace

void AddScatterOps(OpRegistry& registry) {
  registry.Add({
      .name = "scatter_nd",
      .summary = "`x` with `updates` written where gather_nd would read, in "
                 "order. A `reduction` of add, mul, min or max combines each "
                 "with what is there.",
      .operands = {"x", "indices", "updates"},
      .attributes = {AttributeSpec::Default("reduction", "none")},
      .types = ScatterTypes,
      .shapes = ScatterNdShapes,
      .prepare = PrepareScatterNd,
      .cost = ScatterCost,
      .may_fail = TupleIndicesMayFail,
      .updates_in_place = true,
      .native = NativeScatter<NativeRuns::AtTuples>,
  });
  registry.Add({
      .name = "scatter_elements",
      .summary = "`x` with `updates` written where gather_elements would read, "
                 "in order. `reduction` is as for scatter_nd.",
      .operands = {"x", "indices", "updates"},
      .attributes = {AttributeSpec::Default("axis", 0),
                     AttributeSpec::Default("reduction", "none")},
      .types = ScatterTypes,
      .shapes = ScatterElementsShapes,
      .prepare = PrepareScatterElements,
      .cost = ScatterCost,
      .may_fail = AxisIndicesMayFail,
      .updates_in_place = true,
      .native = NativeScatter<NativeRuns::AtElements>,
  });
}

}  // namespace mlrt::internal
