#include "kernels/binary_loops.h"

#include <algorithm>
#include <cstddef>

#include "kernels/broadcast_plan.h"
#include "kernels/elementwise.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

absl::Status RunInPatches(KernelCall& call, const BroadcastPlan& plan,
                          simd::BinaryLoop loop) {
  const size_t in_size = SizeOf(call.operand(0).dtype());
  const size_t out_size = SizeOf(call.result().dtype());
  return plan.ForEachPatch(call.host(), [&](const BroadcastPlan::Patch& patch) {
    loop(call.in<std::byte>(0) + plan.Offset(patch, 0) * in_size,
         call.in<std::byte>(1) + plan.Offset(patch, 1) * in_size,
         call.out<std::byte>() + patch.start * out_size, plan.GridOf(patch));
  });
}

// Binds `find_loop(grid, is_only_grid)`, to run once `check(call)` has passed.
template <typename FindLoop, typename Check>
absl::Status BindLoop(PrepareContext& context, double nanos_per_element,
                      FindLoop find_loop, Check check) {
  const Shape& shape = context.result().shape;
  if (shape.num_elements() == 0) return context.BindNothing();
  const BroadcastPlan plan(context, shape, nanos_per_element);
  const simd::Grid grid = plan.GridOf(plan.FirstPatch());
  const simd::BinaryLoop loop = find_loop(grid, plan.is_one_patch());
  if (plan.is_one_patch()) {
    return context.Bind([loop, grid, check](KernelCall& call) {
      MLRT_RETURN_IF_ERROR(check(call));
      loop(call.in(0), call.in(1), call.out(), grid);
      return absl::OkStatus();
    });
  }
  return context.Bind([loop, plan, check](KernelCall& call) {
    MLRT_RETURN_IF_ERROR(check(call));
    return RunInPatches(call, plan, loop);
  });
}

constexpr auto kNoCheck = [](KernelCall&) { return absl::OkStatus(); };

bool HasZero(const Value& integers) {
  return VisitBySize(integers.dtype(), [&]<typename T>(T zero) {
    const T* end = integers.data<T>() + integers.num_elements();
    return std::find(integers.data<T>(), end, zero) != end;
  });
}

}  // namespace

absl::Status BindBinaryLoop(PrepareContext& context, simd::BinaryLoop loop,
                            double nanos_per_element) {
  return BindLoop(
      context, nanos_per_element,
      [loop](const simd::Grid&, bool) { return loop; }, kNoCheck);
}

absl::Status BindIntegerDivision(PrepareContext& context,
                                 simd::BinaryLoop loop) {
  return BindLoop(
      context, kDivisionNanos, [loop](const simd::Grid&, bool) { return loop; },
      [](KernelCall& call) {
        return HasZero(call.operand(1)) ? Invalid("division by zero")
                                        : absl::OkStatus();
      });
}

bool MayDivideByZero(const RuleContext& context) {
  const Value* divisor = context.constant(1);
  return IsInteger(context.dtype(1)) &&
         (divisor == nullptr || HasZero(*divisor));
}

absl::Status BindBinaryVectorOp(PrepareContext& context, simd::BinaryOp op) {
  const bool is_f64 = context.dtype(0) == DType::kF64;
  return BindLoop(
      context, simd::NanosPerElement(op),
      [&](const simd::Grid& grid, bool is_only_grid) {
        return (is_only_grid ? simd::FindLoopForGrid : simd::FindBinaryLoop)(
            op, is_f64, grid);
      },
      kNoCheck);
}

}  // namespace mlrt::internal
