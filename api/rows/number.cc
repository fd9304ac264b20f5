#include "api/rows/number.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <optional>
#include <string_view>

#include "runtime/value/shape.h"

namespace mlrt::internal::rows {
namespace {

// More than a tensor's size has. Repeated squaring must not fill the memory.
constexpr size_t kMostSymbols = size_t{2} * kMaxRank;

}  // namespace

Number Number::Known(int64_t value) {
  Number number;
  number.factor_ = value;
  return number;
}

Number Number::Rows() {
  Number number;
  number.scale_ = Scale::kPerRow;
  return number;
}

Number Number::Unnamed(Scale scale, bool is_length) {
  Number number;
  number.scale_ = scale;
  number.symbols_ = {is_length && scale != Scale::kIrregular ? 1 : -1};
  return number;
}

Number Number::Shared() { return Unnamed(Scale::kShared, false); }
Number Number::Length() { return Unnamed(Scale::kShared, true); }
Number Number::Irregular() { return Unnamed(Scale::kIrregular, false); }

bool Number::is_named() const {
  return std::ranges::none_of(symbols_,
                              [](int symbol) { return std::abs(symbol) == 1; });
}

void Number::Name(int& num_symbols) {
  if (scale_ == Scale::kIrregular) return;
  for (int& symbol : symbols_) {
    if (std::abs(symbol) == 1) symbol *= ++num_symbols + 1;
  }
  std::ranges::sort(symbols_);
}

std::optional<int64_t> Number::known() const {
  if (!is_shared() || !symbols_.empty()) return std::nullopt;
  return factor_;
}

double Number::least() const {
  if (known()) return static_cast<double>(factor_);
  if (factor_ < 0 || (!symbols_.empty() && symbols_[0] < 0)) return -INFINITY;
  return symbols_.empty() ? static_cast<double>(factor_) : 0;
}

double Number::most() const {
  if (known()) return static_cast<double>(factor_);
  if (factor_ < 0 || !symbols_.empty()) return INFINITY;
  return static_cast<double>(factor_) * kMostRows;
}

bool Number::HasOnlySymbolsOf(const Number& whole) const {
  return is_named() && std::ranges::includes(whole.symbols_, symbols_);
}

Number operator*(const Number& a, const Number& b) {
  if (a.known() == 0 || b.known() == 0) return Number::Known(0);
  Number product;
  product.scale_ = std::max(a.scale_, b.scale_);
  if (product.scale_ == Number::Scale::kIrregular ||
      (a.is_per_row() && b.is_per_row()))
    return Number::Irregular();
  std::ranges::merge(a.symbols_, b.symbols_,
                     std::back_inserter(product.symbols_));
  if (__builtin_mul_overflow(a.factor_, b.factor_, &product.factor_) ||
      product.symbols_.size() > kMostSymbols)
    return product.is_shared() ? Number::Shared() : Number::Irregular();
  return product;
}

Number Number::Product(absl::Span<const Number> numbers) {
  Number product;
  for (const Number& number : numbers) product = product * number;
  return product;
}

std::optional<Number> Number::Over(const Number& divisor) const {
  if (scale_ == Scale::kIrregular || divisor.scale_ > scale_ ||
      divisor.factor_ <= 0 || factor_ % divisor.factor_ != 0 ||
      !divisor.HasOnlySymbolsOf(*this))
    return std::nullopt;
  Number quotient = Known(factor_ / divisor.factor_);
  if (divisor.is_shared()) quotient.scale_ = scale_;
  std::ranges::set_difference(symbols_, divisor.symbols_,
                              std::back_inserter(quotient.symbols_));
  return quotient;
}

Number Number::Join(const Number& a, const Number& b) {
  if (a == b) return a;
  if (a.scale_ != b.scale_) return Irregular();
  return Unnamed(a.scale_, a.least() >= 0 && b.least() >= 0);
}

Number Number::Sum(const Number& a, const Number& b) {
  if (a.known() == 0) return b;
  if (b.known() == 0) return a;
  if (a.scale_ != b.scale_) return Irregular();
  Number sum = a;
  if (!a.is_named() || a.symbols_ != b.symbols_ ||
      __builtin_add_overflow(a.factor_, b.factor_, &sum.factor_))
    return Unnamed(a.scale_, a.least() >= 0 && b.least() >= 0);
  return sum.factor_ == 0 ? Known(0) : sum;
}

// `op` is "less" or "equal".
Number Number::Compare(std::string_view op, const Number& a, const Number& b) {
  if (a.Is(b)) return Known(op == "equal");
  if (a.most() < b.least()) return Known(op == "less");
  if (op == "less" ? a.least() >= b.most() : a.least() > b.most())
    return Known(0);
  // N is positive, so both sides may be divided by it.
  const auto is_multiple = [](const Number& n) {
    return n.is_per_row() || n.known() == 0;
  };
  return (a.is_shared() && b.is_shared()) || (is_multiple(a) && is_multiple(b))
             ? Shared()
             : Irregular();
}

Number Number::Apply(std::string_view op, absl::Span<const Number> operands) {
  Number unknown = std::ranges::all_of(operands, &Number::is_shared)
                       ? Shared()
                       : Irregular();
  const auto choose = [](const Number& condition, const Number& if_true,
                         const Number& if_false) {
    if (condition.known()) return condition.known() != 0 ? if_true : if_false;
    if (if_true.Is(if_false)) return if_true;
    return condition.is_shared() ? Join(if_true, if_false) : Irregular();
  };
  const auto negate = [&](const Number& truth) {
    return choose(truth, Known(0), Known(1));
  };
  const Number& a = operands.front();
  const Number& b = operands.back();
  if (op == "where") return choose(a, operands[1], b);
  if (op == "abs" && a.least() >= 0) return a;
  if (op == "mul") return a * b;
  if (op == "add") return Sum(a, b);
  if (op == "sub") return Sum(a, b * Known(-1));
  if (op == "div" || op == "floor_div") return a.Over(b).value_or(unknown);
  if (op == "mod" || op == "rem") return a.Over(b) ? Known(0) : unknown;
  if (op == "equal" || op == "less") return Compare(op, a, b);
  if (op == "greater") return Compare("less", b, a);
  if (op == "not_equal") return negate(Compare("equal", a, b));
  if (op == "greater_equal") return negate(Compare("less", a, b));
  if (op == "less_equal") return negate(Compare("less", b, a));
  if (op == "min" || op == "max") {
    const bool is_min = op == "min";
    if (a.most() <= b.least()) return is_min ? a : b;
    return choose(Compare("less", a, b), is_min ? a : b, is_min ? b : a);
  }
  return unknown;
}

}  // namespace mlrt::internal::rows
