#include "compiler/compose/uniform.h"

#include <algorithm>
#include <cmath>

namespace mlrt::internal::inline compose {
namespace {

// The greatest number of a float type that is less than `bound`.
double Below(double bound, DType dtype) {
  const double below = std::nextafter(bound, -INFINITY);
  if (dtype == DType::kF64) return below;
  const int fraction_bits = InfoOf(dtype).fraction_bits;
  const int exponent_bits = InfoOf(dtype).bits - 1 - fraction_bits;
  const int least_exponent = 2 - (1 << (exponent_bits - 1));
  const double step = std::ldexp(
      1.0, std::max(std::ilogb(below), least_exponent) - fraction_bits);
  return std::floor(below / step) * step;
}

}  // namespace

Expr SpreadUniform(Expr unit, double low, double high, DType dtype) {
  const bool is_unit = low == 0 && high == 1;
  const Expr spread = is_unit ? unit : unit * (high - low) + low;
  if ((is_unit && !IsHalf(dtype)) || !(low < high) || std::isinf(high))
    return spread;
  return Op("min", {spread, std::max(Below(high, dtype), low)});
}

}  // namespace mlrt::internal::inline compose
