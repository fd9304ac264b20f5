// Arithmetic on one element that is defined for every input.

#ifndef MLRT_KERNELS_COMMON_SCALAR_MATH_H_
#define MLRT_KERNELS_COMMON_SCALAR_MATH_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace mlrt::internal::scalar {

// T, or for an integer a type in which it neither overflows nor becomes `int`.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename T>
bool IsNan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <typename T>
bool IsNegative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <typename T>
T Add(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b));
}

template <typename T>
T Sub(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) - Wrapping<T>(b));
}

template <typename T>
T Mul(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) * Wrapping<T>(b));
}

template <typename T>
T Neg(T x) {
  return static_cast<T>(-Wrapping<T>(x));
}

template <typename T>
T Min(T a, T b) {
  return a < b || IsNan(a) ? a : b;
}

template <typename T>
T Max(T a, T b) {
  return a > b || IsNan(a) ? a : b;
}

}  // namespace mlrt::internal::scalar

#endif  // MLRT_KERNELS_COMMON_SCALAR_MATH_H_
