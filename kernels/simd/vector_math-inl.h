// The arithmetic of kernels/simd/vector_ops.h on whole vectors. Every loop
// calls these functions, for its tail too, so all loops give the same bits.

// Highway includes this once for each target.
#if defined(MLRT_KERNELS_SIMD_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef MLRT_KERNELS_SIMD_VECTOR_MATH_INL_H_
#undef MLRT_KERNELS_SIMD_VECTOR_MATH_INL_H_
#else
#define MLRT_KERNELS_SIMD_VECTOR_MATH_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "kernels/simd/vector_ops.h"

HWY_BEFORE_NAMESPACE();
namespace mlrt::internal::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Loads and stores 1 <= `count` <= Lanes(d) elements. A single one is usually
// a scalar, which a masked store would be slow to hand to the next op.
template <typename D, typename T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> LoadFirst(D d, const T* from, size_t count) {
  return count == 1 ? hn::Set(d, *from) : hn::LoadN(d, from, count);
}

template <typename D, typename T = hn::TFromD<D>>
HWY_INLINE void StoreFirst(hn::Vec<D> v, D d, T* to, size_t count) {
  if (count == 1) {
    *to = hn::GetLane(v);
  } else {
    hn::StoreN(v, d, to, count);
  }
}

template <typename T>
struct ExpConstants;

template <>
struct ExpConstants<float> {
  static constexpr float kUnderflows = -103.98F;  // exp() rounds to 0 below.
  static constexpr float kOverflows = 88.8F;
  // ln 2 in two parts. The first is so short that its multiples are exact.
  static constexpr float kLn2High = 0x1.62e4p-1F;
  static constexpr float kLn2Low = 1.42860682e-6F;
  // (e^r - 1 - r) / r^2, highest power first: a least-squares fit on
  // |r| <= ln(2) / 2 that leaves e^r - 1 a relative error of 1.6e-8.
  static constexpr float kPolynomial[] = {0.00139411108F, 0.0083667608F,
                                          0.0416663513F, 0.166665405F, 0.5F};
};

template <>
struct ExpConstants<double> {
  static constexpr double kUnderflows = -745.14;
  static constexpr double kOverflows = 709.9;
  static constexpr double kLn2High = 0x1.62e42feep-1;
  static constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
  // The Taylor series, from 1 / 13! to 1 / 2!.
  static constexpr double kPolynomial[] = {
      1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800,
      1.0 / 362880,     1.0 / 40320,     1.0 / 5040,     1.0 / 720,
      1.0 / 120,        1.0 / 24,        1.0 / 6,        1.0 / 2};
};

// The lesser or greater of `x` and `limit`, and NaN if `x` is NaN. On x86 that
// is what Min and Max do with their second operand, and on Arm with either.
template <typename V>
HWY_INLINE V AtMost(V x, hn::TFromV<V> limit) {
  return hn::Min(hn::Set(hn::DFromV<V>(), limit), x);
}

template <typename V>
HWY_INLINE V AtLeast(V x, hn::TFromV<V> limit) {
  return hn::Max(hn::Set(hn::DFromV<V>(), limit), x);
}

// Writes x as n ln 2 + r, so that e^x = 2^n (1 + fraction). The low bits of
// `exponent` hold n plus the bias of the format. NaN gives a NaN fraction.
template <typename V>
HWY_INLINE void SplitExp(V x, V& exponent, V& fraction) {
  using T = hn::TFromV<V>;
  using Constants = ExpConstants<T>;
  const hn::DFromV<V> d;
  // Adding this leaves no bits for a fraction, and so rounds to an integer.
  const V rounder = hn::Set(
      d, T{1.5} * hwy::MantissaEnd<T>() + (hwy::MaxExponentField<T>() >> 1));
  exponent = hn::MulAdd(x, hn::Set(d, T(1.4426950408889634)), rounder);
  const V n = hn::Sub(exponent, rounder);
  V r = hn::NegMulAdd(n, hn::Set(d, Constants::kLn2High), x);
  r = hn::NegMulAdd(n, hn::Set(d, Constants::kLn2Low), r);
  V sum = hn::Set(d, Constants::kPolynomial[0]);
  HWY_UNROLL(16)
  for (size_t i = 1; i < sizeof(Constants::kPolynomial) / sizeof(T); ++i) {
    sum = hn::MulAdd(sum, r, hn::Set(d, Constants::kPolynomial[i]));
  }
  fraction = hn::MulAdd(hn::Mul(r, r), sum, r);
}

// 2^n for an `exponent` from SplitExp(). One above the largest n is infinity.
template <typename V>
HWY_INLINE V PowerOfTwo(V exponent) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> bits;
  return hn::BitCast(d, hn::ShiftLeft<hwy::MantissaBits<hn::TFromV<V>>()>(
                            hn::BitCast(bits, exponent)));
}

template <typename V>
HWY_INLINE V Exp(V x) {
  using T = hn::TFromV<V>;
  using Constants = ExpConstants<T>;
  const hn::DFromV<V> d;
  // Lanes that underflow compute on 0, as subnormal arithmetic can be slow.
  const auto underflows = hn::Lt(x, hn::Set(d, Constants::kUnderflows));
  x = AtMost(hn::IfThenZeroElse(underflows, x), Constants::kOverflows);
  V exponent;
  V fraction;
  SplitExp(x, exponent, fraction);
  // At both ends of the range 2^n is no normal float, so apply it as
  // 2^(n - 64) 2^64, or for a negative x as 2^(n + 64) 2^-64.
  const V shift = hn::CopySignToAbs(hn::Set(d, T{64}), x);
  const V rest =
      hn::IfNegativeThenElse(x, hn::Set(d, T{0x1p-64}), hn::Set(d, T{0x1p64}));
  const V power = PowerOfTwo(hn::Sub(exponent, shift));
  return hn::IfThenZeroElse(underflows,
                            hn::Mul(hn::MulAdd(fraction, power, power), rest));
}

// (e^2x - 1) / (e^2x + 1), with a numerator that stays accurate near 0.
template <typename V>
HWY_INLINE V Tanh(V x) {
  const hn::DFromV<V> d;
  const V magnitude = AtMost(hn::Abs(x), 20);  // The result is 1 from there on.
  V exponent;
  V fraction;
  SplitExp(hn::Add(magnitude, magnitude), exponent, fraction);
  const V power = PowerOfTwo(exponent);
  const V numerator =
      hn::MulAdd(fraction, power, hn::Sub(power, hn::Set(d, 1)));
  return hn::CopySignToAbs(
      hn::Div(numerator, hn::Add(numerator, hn::Set(d, 2))), x);
}

template <typename V>
HWY_INLINE V Sigmoid(V x) {
  const V one = hn::Set(hn::DFromV<V>(), 1);
  V exponent;
  V fraction;
  SplitExp(
      AtMost(AtLeast(hn::Neg(x), -40), ExpConstants<hn::TFromV<V>>::kOverflows),
      exponent, fraction);
  return hn::Div(one,
                 hn::MulAdd(hn::Add(fraction, one), PowerOfTwo(exponent), one));
}

template <UnaryOp kOp, typename V>
HWY_INLINE V Apply(V x) {
  if constexpr (kOp == UnaryOp::kNeg) {
    return hn::Neg(x);
  } else if constexpr (kOp == UnaryOp::kAbs) {
    return hn::Abs(x);
  } else if constexpr (kOp == UnaryOp::kRelu) {
    return AtLeast(x, 0);
  } else if constexpr (kOp == UnaryOp::kSqrt) {
    return hn::Sqrt(x);
  } else if constexpr (kOp == UnaryOp::kFloor) {
    return hn::Floor(x);
  } else if constexpr (kOp == UnaryOp::kCeil) {
    return hn::Ceil(x);
  } else if constexpr (kOp == UnaryOp::kRound) {
    return hn::Round(x);
  } else if constexpr (kOp == UnaryOp::kExp) {
    return Exp(x);
  } else if constexpr (kOp == UnaryOp::kTanh) {
    return Tanh(x);
  } else {
    static_assert(kOp == UnaryOp::kSigmoid);
    return Sigmoid(x);
  }
}

template <BinaryOp kOp, typename V>
HWY_INLINE V Apply(V a, V b) {
  if constexpr (kOp == BinaryOp::kAdd) {
    return hn::Add(a, b);
  } else if constexpr (kOp == BinaryOp::kSub) {
    return hn::Sub(a, b);
  } else if constexpr (kOp == BinaryOp::kMul) {
    return hn::Mul(a, b);
  } else if constexpr (kOp == BinaryOp::kDiv) {
    return hn::Div(a, b);
  } else if constexpr (kOp == BinaryOp::kMin) {
    // Min and Max pass on a NaN in `b`: see AtMost().
    return hn::IfThenElse(hn::IsNaN(a), a, hn::Min(a, b));
  } else {
    static_assert(kOp == BinaryOp::kMax);
    return hn::IfThenElse(hn::IsNaN(a), a, hn::Max(a, b));
  }
}

}  // namespace mlrt::internal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // MLRT_KERNELS_SIMD_VECTOR_MATH_INL_H_
