// Functions of one number.

#include <algorithm>
#include <cmath>
#include <string_view>

#include "kernels/elementwise.h"
#include "kernels/scalar_math.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

using simd::UnaryOp;

// The loop for one element type.
struct Loop {
  simd::UnaryLoop run;
  double nanos_per_element;
};

template <auto kFunction, typename T>
auto Call(T x) {
  return kFunction(x);
}

// The loop that calls `kFunction` on each element of the type that it visits.
template <auto kFunction>
constexpr auto kPlainLoop = []<typename T>(T) -> simd::UnaryLoop {
  return PlainUnaryLoop<T, decltype(kFunction(T{})), Call<kFunction, T>>;
};

template <UnaryOp kOp>
Loop VectorLoop(DType dtype) {
  return {simd::FindUnaryLoop(kOp, dtype == DType::kF64),
          simd::NanosPerElement(kOp)};
}

template <UnaryOp kOp, auto kOnIntegers>
Loop VectorOrIntegerLoop(DType dtype) {
  if (IsFloat(dtype)) return VectorLoop<kOp>(dtype);
  return {VisitInteger(dtype, kPlainLoop<kOnIntegers>), kPlainLoopNanos};
}

template <auto kFunction>
Loop LibraryLoop(DType dtype) {
  return {VisitFloat(dtype, kPlainLoop<kFunction>), kMathLibraryNanos};
}

template <auto kFunction>
Loop SimpleLoop(DType dtype) {
  return {VisitNumber(dtype, kPlainLoop<kFunction>), kPlainLoopNanos};
}

constexpr auto kNeg = [](auto x) { return scalar::Neg(x); };
constexpr auto kAbs = [](auto x) {
  return scalar::IsNegative(x) ? scalar::Neg(x) : x;
};
constexpr auto kRelu = []<typename T>(T x) { return std::max(x, T{0}); };
constexpr auto kSign = []<typename T>(T x) -> T {
  return scalar::IsNan(x) ? x : T(x > 0) - T(scalar::IsNegative(x));
};
constexpr auto kSoftplus = []<typename T>(T x) {
  // In this form, nothing overflows.
  return std::max(x, T{0}) + std::log1p(std::exp(-std::abs(x)));
};
constexpr auto kIsNan = [](auto x) { return std::isnan(x); };
constexpr auto kIsInf = [](auto x) { return std::isinf(x); };

struct Rules {
  absl::Status (*types)(RuleContext&);
  absl::Status (*prepare)(PrepareContext&);
  double (*cost)(const RuleContext&);
  bool fuses;
};

template <Domain kDomain, bool kGivesBool>
absl::Status Types(RuleContext& context) {
  return ElementwiseTypes(context, kDomain, kGivesBool);
}

template <Loop (*kFindLoop)(DType)>
constexpr Rules RulesOf(absl::Status (*types)(RuleContext&), bool fuses) {
  return {
      .types = types,
      .prepare =
          [](PrepareContext& context) {
            const Loop loop = kFindLoop(context.dtype(0));
            return BindUnaryLoop(context, loop.run, loop.nanos_per_element);
          },
      .cost =
          [](const RuleContext& context) {
            return context.shape(0).num_elements() *
                   kFindLoop(context.dtype(0)).nanos_per_element;
          },
      .fuses = fuses,
  };
}

constexpr auto kOnFloats = Types<Domain::kFloats, false>;
constexpr auto kOnNumbers = Types<Domain::kNumbers, false>;
constexpr auto kFloatTest = Types<Domain::kFloats, true>;

template <UnaryOp kOp>
constexpr Rules kVector = RulesOf<VectorLoop<kOp>>(kOnFloats, true);
template <UnaryOp kOp, auto kOnIntegers>
constexpr Rules kVectorOrInteger =
    RulesOf<VectorOrIntegerLoop<kOp, kOnIntegers>>(kOnNumbers, true);
template <auto kFunction>
constexpr Rules kLibrary = RulesOf<LibraryLoop<kFunction>>(kOnFloats, false);

struct Entry {
  std::string_view name;
  Rules rules;
  std::string_view summary;
};

// An op that is the function of that name in <cmath>.
#define MLRT_CMATH_OP(name, summary) \
  {#name, kLibrary<[](auto x) { return std::name(x); }>, summary}

constexpr Entry kEntries[] = {
    {"neg", kVectorOrInteger<UnaryOp::kNeg, kNeg>, "-x. Integers wrap around."},
    {"abs", kVectorOrInteger<UnaryOp::kAbs, kAbs>,
     "The magnitude of `x`. Integers wrap around."},
    {"relu", kVectorOrInteger<UnaryOp::kRelu, kRelu>,
     "0 where `x` is negative, and `x` elsewhere."},
    {"sign", RulesOf<SimpleLoop<kSign>>(kOnNumbers, false),
     "-1, 0 or 1, or NaN for NaN."},
    {"sqrt", kVector<UnaryOp::kSqrt>, "The square root."},
    {"floor", kVector<UnaryOp::kFloor>, "Rounds down."},
    {"ceil", kVector<UnaryOp::kCeil>, "Rounds up."},
    {"round", kVector<UnaryOp::kRound>,
     "Rounds to the nearest integer, and halves to the even one."},
    {"exp", kVector<UnaryOp::kExp>, "e to the power `x`."},
    {"tanh", kVector<UnaryOp::kTanh>, "The hyperbolic tangent."},
    {"sigmoid", kVector<UnaryOp::kSigmoid>,
     "1 / (1 + exp(-x)). A result below the smallest normal float may be 0."},
    {"softplus", kLibrary<kSoftplus>, "log(1 + exp(x))."},
    {"is_nan", RulesOf<SimpleLoop<kIsNan>>(kFloatTest, false),
     "Whether `x` is NaN."},
    {"is_inf", RulesOf<SimpleLoop<kIsInf>>(kFloatTest, false),
     "Whether `x` is an infinity of either sign."},
    MLRT_CMATH_OP(log, "The natural logarithm."),
    MLRT_CMATH_OP(erf, "The error function."),
    {"math.erfc", kLibrary<[](auto x) { return std::erfc(x); }>,
     "1 - erf(x), accurate for large `x`."},
    MLRT_CMATH_OP(expm1, "exp(x) - 1, accurate near 0."),
    MLRT_CMATH_OP(log1p, "log(1 + x), accurate near 0."),
    MLRT_CMATH_OP(sin, "The sine."),
    MLRT_CMATH_OP(cos, "The cosine."),
    MLRT_CMATH_OP(tan, "The tangent."),
    MLRT_CMATH_OP(asin, "The inverse sine."),
    MLRT_CMATH_OP(acos, "The inverse cosine."),
    MLRT_CMATH_OP(atan, "The inverse tangent."),
    MLRT_CMATH_OP(sinh, "The hyperbolic sine."),
    MLRT_CMATH_OP(cosh, "The hyperbolic cosine."),
    MLRT_CMATH_OP(asinh, "The inverse hyperbolic sine."),
    MLRT_CMATH_OP(acosh, "The inverse hyperbolic cosine."),
    MLRT_CMATH_OP(atanh, "The inverse hyperbolic tangent."),
};
#undef MLRT_CMATH_OP

}  // namespace

void AddUnaryOps(OpRegistry& registry) {
  for (const Entry& entry : kEntries) {
    registry.Add({
        .name = entry.name,
        .summary = entry.summary,
        .operands = {"x"},
        .types = entry.rules.types,
        .shapes = BroadcastShapes,
        .prepare = entry.rules.prepare,
        .cost = entry.rules.cost,
        .fuses = entry.rules.fuses,
        .batching = Batching::kElementwise,
    });
  }
}

}  // namespace mlrt::internal
