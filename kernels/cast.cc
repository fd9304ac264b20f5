// Conversion between element types.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/elementwise.h"
#include "runtime/base/status.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

using F16 = _Float16;
using Bf16 = __bf16;

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, F16> || std::is_same_v<T, Bf16>;

template <typename To, typename From>
To SaturateToInteger(From x) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(x)) return 0;
  if (x <= static_cast<From>(Limits::min())) return Limits::min();
  if (x >= static_cast<From>(Limits::max())) return Limits::max();
  return static_cast<To>(x);
}

template <typename From, typename To>
To Convert(From x) {
  if constexpr (std::is_same_v<From, Bf16>) {
    const uint32_t high_bits = std::bit_cast<uint16_t>(x);
    return Convert<float, To>(std::bit_cast<float>(high_bits << 16));
  } else if constexpr (std::is_same_v<From, F16>) {
    return Convert<float, To>(static_cast<float>(x));
  } else if constexpr (kIsHalf<To> && std::is_integral_v<From>) {
    return static_cast<To>(static_cast<double>(x));
  } else if constexpr (std::is_floating_point_v<From> &&
                       std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    return SaturateToInteger<To>(x);
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse)
  }
}

template <typename Visitor>
simd::UnaryLoop VisitAny(DType dtype, Visitor visit) {
  if (dtype == DType::kF16) return visit(F16{});
  if (dtype == DType::kBF16) return visit(Bf16{});
  return VisitNumberOrBool(dtype, visit);
}

double NanosPerElement(const RuleContext& context) {
  return IsHalf(context.dtype(0)) || IsHalf(context.result().dtype)
             ? kMathLibraryNanos
             : kPlainLoopNanos;
}

absl::Status CastTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(0));
  context.result() = Type::TensorOf(context.ElementType("to"));
  return absl::OkStatus();
}

absl::Status PrepareCast(PrepareContext& context) {
  const DType from = context.dtype(0);
  const DType to = context.result().dtype;
  if (from == to) return context.BindBytesOfOperand();
  const simd::UnaryLoop loop = VisitAny(from, [to]<typename From>(From) {
    return VisitAny(to, []<typename To>(To) -> simd::UnaryLoop {
      return PlainUnaryLoop<From, To, Convert<From, To>>;
    });
  });
  return BindUnaryLoop(context, loop, NanosPerElement(context));
}

}  // namespace

void AddCastOps(OpRegistry& registry) {
  registry.Add({
      .name = "cast",
      .summary = "Converts to the element type `to`. An integer wraps around "
                 "into a narrower one. A float becomes an integer by rounding "
                 "toward zero and saturating, and NaN becomes 0. Anything but "
                 "zero is true.",
      .operands = {"x"},
      .attributes = {AttributeSpec::Required("to", AttributeKind::kDType)},
      .types = CastTypes,
      .shapes = BroadcastShapes,
      .prepare = PrepareCast,
      .cost =
          [](const RuleContext& context) {
            return context.shape(0).num_elements() * NanosPerElement(context);
          },
      .batching = Batching::kElementwise,
  });
}

}  // namespace mlrt::internal
