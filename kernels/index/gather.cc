// Ops that read a tensor at indices.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/common/copy.h"
#include "kernels/common/move_rules.h"
#include "kernels/common/native_forms.h"
#include "kernels/index/indices.h"
#include "kernels/index/native_indices.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

// Operand 0 as groups of runs. The result takes `picks` runs from each group.
struct Runs {
  int64_t bytes;
  int64_t picks;
  int64_t groups = 1;
  int64_t group_bytes = 0;
  bool groups_share_positions = true;
};

template <typename Copier>
void PickRuns(std::byte* to, const std::byte* from, const int64_t* positions,
              int64_t count, int64_t bytes) {
  for (int64_t i = 0; i < count; ++i) {
    Copier()(to + i * bytes, from + positions[i] * bytes, bytes);
  }
}

absl::Status GatherRuns(KernelCall& call, const Runs& runs,
                        const Positions& positions) {
  const auto pick = VisitCopier(
      runs.bytes, []<typename Copier>(Copier) { return &PickRuns<Copier>; });
  const auto range = [&](int64_t next, int64_t end) {
    int64_t group = next == 0 ? 0 : next / runs.picks;
    for (; next < end; ++group) {
      const int64_t first = group * runs.picks;
      const int64_t count = std::min(end, first + runs.picks) - next;
      pick(call.out<std::byte>() + next * runs.bytes,
           call.in<std::byte>(0) + group * runs.group_bytes,
           positions.data() + next - (runs.groups_share_positions ? first : 0),
           count, runs.bytes);
      next += count;
    }
  };
  return ForEachRange(call.host(), runs.groups * runs.picks, runs.bytes, range);
}

absl::Status BindGather(PrepareContext& context, const IndexSpace& space,
                        const Runs& runs) {
  return context.Bind([space, runs](KernelCall& call) {
    Positions positions;
    MLRT_RETURN_IF_ERROR(positions.Resolve(call, space));
    return GatherRuns(call, runs, positions);
  });
}

// Binds the kernel for a result that is one run of operand 0, at the row that
// operand 1 names.
absl::Status BindOneRun(PrepareContext& context, int64_t length,
                        bool allow_negative) {
  const int64_t bytes = BytesFrom(context.result(), 0);
  if (bytes <= int64_t{kLargestCopiedView}) {
    return context.Bind([=](KernelCall& call) {
      int64_t row = IndexAt(call.operand(1));
      if (!WrapIndex(row, length, allow_negative))
        return IndexOutOfRange(row, length);
      CopyRun(call.out<std::byte>(), call.in<std::byte>(0) + row * bytes,
              bytes);
      return absl::OkStatus();
    });
  }
  return context.BindValues(
      [=, shape = context.result().shape](KernelCall& call) {
        int64_t row = IndexAt(call.operand(1));
        return WrapIndex(row, length, allow_negative)
                   ? SetResultToBytesOfOperand(call, shape, row * bytes)
                   : IndexOutOfRange(row, length);
      });
}

absl::Status GatherShapes(RuleContext& context) {
  const Shape& x = context.shape(0);
  const Shape& indices = context.shape(1);
  if (!x.has_rank()) return absl::OkStatus();
  MLRT_ASSIGN_OR_RETURN(const int axis, AxisAttribute(context, x.rank()));
  if (!indices.has_rank()) return absl::OkStatus();
  MLRT_RETURN_IF_ERROR(CheckRank(x.rank() - 1 + indices.rank()));
  Shape& result = context.result().shape;
  result = Shape();
  for (int64_t dim : x.dims().first(axis)) result.push_back(dim);
  for (int64_t dim : indices) result.push_back(dim);
  for (int64_t dim : x.dims().subspan(axis + 1)) result.push_back(dim);
  return absl::OkStatus();
}

absl::Status PrepareGather(PrepareContext& context) {
  const Shape& x = context.shape(0);
  const int axis = *AxisAttribute(context, x.rank());
  const bool allow_negative = context.Int("negative") != 0;
  const Runs runs = {.bytes = BytesFrom(context.type(0), axis + 1),
                     .picks = context.shape(1).num_elements(),
                     .groups = x.Product(0, axis),
                     .group_bytes = BytesFrom(context.type(0), axis)};
  if (runs.groups == 1 && runs.picks == 1) {
    return BindOneRun(context, x[axis], allow_negative);
  }
  return BindGather(context, IndexSpace::OfAxis(context, axis, allow_negative),
                    runs);
}

// A larger tensor stays in memory, and need not be listed.
bool PicksKnownElements(const NativeContext& context) {
  return context.constant(1) != nullptr && context.is_small() &&
         context.shape(0).num_elements() <= native::kMostComputedElements;
}

void NativeGather(NativeContext& context) {
  if (PicksKnownElements(context)) return MoveElements(context, 1);
  const int axis = *AxisAttribute(context, context.shape(0).rank());
  if (!CanPickSlices(context, axis) || !HasFewIndices(context)) return;
  PickSlices(context, axis,
             NativeIndices(context, axis, context.Int("negative") != 0), 1);
}

template <NativeRuns (*kFindRuns)(NativeContext&)>
void NativeGatherRuns(NativeContext& context) {
  if (PicksKnownElements(context)) return MoveElements(context, 1);
  if (context.Has("batch_dims") && context.Int("batch_dims") != 0) return;
  const NativeRuns runs = kFindRuns(context);
  if (runs.count() > 0 && CanPickSlices(context, 0))
    PickRuns(context, runs.Positions(), 1, runs.length());
}

absl::Status GatherElementsShapes(RuleContext& context) {
  MLRT_ASSIGN_OR_RETURN(context.result().shape, ShapeAtElements(context));
  return absl::OkStatus();
}

absl::Status PrepareGatherElements(PrepareContext& context) {
  const int axis = *AxisAttribute(context, context.shape(0).rank());
  const IndexSpace space = IndexSpace::OfAxis(context, axis);
  const Runs runs = {.bytes = static_cast<int64_t>(SizeOf(context.dtype(0))),
                     .picks = space.num_tuples};
  return context.Bind([space, axis, runs](KernelCall& call) {
    Positions positions;
    MLRT_RETURN_IF_ERROR(positions.ResolveElements(call, space, axis));
    return GatherRuns(call, runs, positions);
  });
}

absl::Status GatherNdShapes(RuleContext& context) {
  MLRT_ASSIGN_OR_RETURN(context.result().shape,
                        ShapeAtTuples(context, context.Int("batch_dims")));
  return absl::OkStatus();
}

absl::Status PrepareGatherNd(PrepareContext& context) {
  const auto first = static_cast<int>(context.Int("batch_dims"));
  const Shape& indices = context.shape(1);
  const IndexSpace space = IndexSpace::OfTuples(context, first);
  return BindGather(
      context, space,
      {.bytes = BytesFrom(context.type(0), first + space.dims.rank()),
       .picks = indices.Product(first, indices.rank() - 1),
       .groups = indices.Product(0, first),
       .group_bytes = BytesFrom(context.type(0), first),
       .groups_share_positions = false});
}

double GatherCost(const RuleContext& context) {
  return CostOfWritingResult(context) +
         static_cast<double>(context.shape(1).num_elements());
}

}  // namespace

void AddGatherOps(OpRegistry& registry) {
  registry.Add({
      .name = "gather",
      .summary = "The slices of `x` at `indices` along `axis`, which the axes "
                 "of `indices` replace. A negative index counts from the end, "
                 "or is an error if `negative` is 0.",
      .operands = {"x", "indices"},
      .attributes = {AttributeSpec::Default("axis", 0),
                     AttributeSpec::Default("negative", 1)},
      .types = TensorThenIntegers,
      .shapes = GatherShapes,
      .prepare = PrepareGather,
      .cost = GatherCost,
      .may_fail = AxisIndicesMayFail,
      .native = NativeGather,
      .batching = Batching::kGather,
  });
  registry.Add({
      .name = "gather_elements",
      .summary = "For each element of `indices`, the element of `x` at the "
                 "same place, but at that index along `axis`.",
      .operands = {"x", "indices"},
      .attributes = {AttributeSpec::Default("axis", 0)},
      .types = TensorThenIntegers,
      .shapes = GatherElementsShapes,
      .prepare = PrepareGatherElements,
      .cost = GatherCost,
      .may_fail = AxisIndicesMayFail,
      .native = NativeGatherRuns<NativeRuns::AtElements>,
  });
  registry.Add({
      .name = "gather_nd",
      .summary = "The slices of `x` at the tuples along the last axis of "
                 "`indices`. The two share their first `batch_dims` axes.",
      .operands = {"x", "indices"},
      .attributes = {AttributeSpec::Default("batch_dims", 0)},
      .types = TensorThenIntegers,
      .shapes = GatherNdShapes,
      .prepare = PrepareGatherNd,
      .cost = GatherCost,
      .may_fail = TupleIndicesMayFail,
      .native = NativeGatherRuns<NativeRuns::AtTuples>,
  });
}

}  // namespace mlrt::internal
