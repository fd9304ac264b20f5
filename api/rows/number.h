#ifndef MLRT_API_ROWS_NUMBER_H_
#define MLRT_API_ROWS_NUMBER_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace mlrt::internal::rows {

inline constexpr int64_t kMostRows = 1 << 20;  // Of a batch.

// A dimension, or an element of a tensor that holds dimensions: a product such
// as 12 * N * T. N is the number of rows. T is a *symbol*: a number that is not
// known, but is the same for a batch as for each of its calls alone.
class Number {
 public:
  static Number Known(int64_t value);
  static Number Rows();
  // Nothing is known of these but that N does not change them, and that a
  // length is not negative. They equal nothing until they are named.
  static Number Shared();
  static Number Length();
  // It depends on N, but is no multiple of it.
  static Number Irregular();

  // Covers both.
  static Number Join(const Number& a, const Number& b);
  static Number Product(absl::Span<const Number> numbers);
  // The result of the integer op that is called `op`.
  static Number Apply(std::string_view op, absl::Span<const Number> operands);

  bool is_shared() const { return scale_ == Scale::kShared; }
  bool is_per_row() const { return scale_ == Scale::kPerRow; }
  std::optional<int64_t> known() const;
  // Bounds, which may be infinite.
  double least() const;
  double most() const;

  // Whether the two are equal in every run.
  bool Is(const Number& other) const { return is_named() && *this == other; }
  // Whether `whole` has each of this number's symbols.
  bool HasOnlySymbolsOf(const Number& whole) const;
  // The quotient, if it is whole in every run.
  std::optional<Number> Over(const Number& divisor) const;
  // Makes what is unnamed a new symbol.
  void Name(int& num_symbols);

  friend Number operator*(const Number& a, const Number& b);
  friend bool operator==(const Number&, const Number&) = default;

 private:
  enum class Scale : uint8_t { kShared, kPerRow, kIrregular };

  static Number Unnamed(Scale scale, bool is_length);
  static Number Sum(const Number& a, const Number& b);
  static Number Compare(std::string_view op, const Number& a, const Number& b);
  bool is_named() const;

  Scale scale_ = Scale::kShared;
  int64_t factor_ = 1;
  // Sorted. Lengths are positive, and 1 and -1 are the unnamed.
  absl::InlinedVector<int, 2> symbols_;
};

}  // namespace mlrt::internal::rows

#endif  // MLRT_API_ROWS_NUMBER_H_
