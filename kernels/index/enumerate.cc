// Ops that list numbers or places, as many as their operands' values call for.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/common/copy.h"
#include "kernels/common/move_rules.h"
#include "kernels/index/indices.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

absl::Status RangeTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectNumber(0));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(1, context.dtype(0)));
  context.result() = Type::TensorOf(context.dtype(0));
  return context.ExpectTensor(2, context.dtype(0));
}

// The length of a range whose `delta` is not 0. It is a double, so that one
// which is far too long can be told.
template <typename T>
double RangeLength(T start, T limit, T delta) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::ceil((limit - start) / delta);
  } else {
    const bool rises = delta > 0;
    if (rises ? limit <= start : limit >= start) return 0;
    const auto wide = [](T number) { return static_cast<uint64_t>(number); };
    const uint64_t span =
        rises ? wide(limit) - wide(start) : wide(start) - wide(limit);
    const uint64_t length =
        (span - 1) / (rises ? wide(delta) : -wide(delta)) + 1;
    return static_cast<double>(length);
  }
}

absl::Status RangeShapes(RuleContext& context) {
  context.result().shape = {kUnknownDim};
  for (int i = 0; i < 3; ++i) {
    MLRT_RETURN_IF_ERROR(ExpectOneElement(context, i));
    if (context.value(i) == nullptr) return absl::OkStatus();
  }
  const double length = VisitNumber(context.dtype(0), [&]<typename T>(T) {
    const auto operand = [&](int i) { return *context.value(i)->data<T>(); };
    return operand(2) == 0 ? NAN
                           : RangeLength(operand(0), operand(1), operand(2));
  });
  if (std::isnan(length)) {
    return Invalid(
        "a range needs bounds that are numbers, and a delta that is "
        "not 0");
  }
  if (length > kMaxElements) {
    return Invalid("the range has more than 2^48 elements");
  }
  context.result().shape = {static_cast<int64_t>(std::max(length, 0.0))};
  return absl::OkStatus();
}

template <typename T>
void WriteRange(KernelCall& call, int64_t begin, int64_t end) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const Wide start = *call.in<T>(0);
  const Wide delta = *call.in<T>(2);
  T* out = call.out<T>();
  for (int64_t i = begin; i < end; ++i) {
    out[i] = static_cast<T>(start + static_cast<Wide>(i) * delta);
  }
}

absl::Status PrepareRange(PrepareContext& context) {
  const DType dtype = context.dtype(0);
  const auto writer = []<typename T>(T) { return &WriteRange<T>; };
  const auto write =
      IsFloat(dtype) ? VisitFloat(dtype, writer) : VisitBySize(dtype, writer);
  return context.Bind(
      [write, count = context.result().shape[0],
       bytes = BytesFrom(context.result(), 1)](KernelCall& call) {
        return ForEachRange(
            call.host(), count, bytes,
            [&](int64_t begin, int64_t end) { write(call, begin, end); });
      });
}

absl::Status NonZeroTypes(RuleContext& context) {
  context.result() = Type::TensorOf(DType::kI64);
  return context.ExpectTensor(0);
}

absl::Status NonZeroShapes(RuleContext& context) {
  const Shape& x = context.shape(0);
  context.result().shape = {x.has_rank() ? x.rank() : kUnknownDim, kUnknownDim};
  return absl::OkStatus();
}

// Calls `visit(position, is_set)` for each element of operand 0.
template <typename Bits, typename Visitor>
absl::Status ScanElements(KernelCall& call, Visitor visit) {
  const Value& x = call.operand(0);
  // A float's sign alone does not make it nonzero.
  const bool has_signed_zero = IsFloat(x.dtype()) || IsHalf(x.dtype());
  const Bits mask = static_cast<Bits>(-1) >> (has_signed_zero ? 1 : 0);
  const auto* data = x.data<std::byte>();
  const int64_t count = x.num_elements();
  for (int64_t begin = 0; begin < count; begin += kElementsBetweenStops) {
    if (begin > 0) MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
    const int64_t end = std::min(count, begin + kElementsBetweenStops);
    for (int64_t i = begin; i < end; ++i) {
      Bits bits;
      std::memcpy(&bits, data + i * sizeof(Bits), sizeof(Bits));
      visit(i, (bits & mask) != 0);
    }
  }
  return absl::OkStatus();
}

template <typename Bits>
absl::Status NonZero(KernelCall& call) {
  const Shape& x = call.operand(0).shape();
  int64_t count = 0;
  MLRT_RETURN_IF_ERROR(ScanElements<Bits>(
      call, [&](int64_t, bool is_set) { count += is_set ? 1 : 0; }));
  MLRT_RETURN_IF_ERROR(
      call.result().Reset(DType::kI64, {x.rank(), count}, call.budget()));
  if (x.is_scalar()) return absl::OkStatus();
  auto* const out = call.out<int64_t>();
  int64_t found = 0;
  MLRT_RETURN_IF_ERROR(
      ScanElements<Bits>(call, [&](int64_t position, bool is_set) {
        if (!is_set || found++ >= count) return;
        for (int axis = x.rank() - 1; axis > 0; position /= x[axis--]) {
          out[axis * count + found - 1] = position % x[axis];
        }
        out[found - 1] = position;
      }));
  if (found == count) return absl::OkStatus();
  return Invalid("an input was changed while the run was reading it");
}

absl::Status PrepareNonZero(PrepareContext& context) {
  return context.BindValues(VisitBySize(
      context.dtype(0), []<typename Bits>(Bits) { return &NonZero<Bits>; }));
}

}  // namespace

void AddEnumerateOps(OpRegistry& registry) {
  registry.Add({
      .name = "range",
      .summary = "The numbers `start` + i * `delta` that come before `limit`.",
      .operands = {"start", "limit", "delta"},
      .types = RangeTypes,
      .shapes = RangeShapes,
      .prepare = PrepareRange,
  });
  registry.Add({
      .name = "non_zero",
      .summary = "The indices of the elements of `x` that are not 0, in "
                 "row-major order: a row for each axis and a column for each "
                 "element.",
      .operands = {"x"},
      .types = NonZeroTypes,
      .shapes = NonZeroShapes,
      .prepare = PrepareNonZero,
  });
}

}  // namespace mlrt::internal
