#ifndef MLRT_API_ROWS_FACT_H_
#define MLRT_API_ROWS_FACT_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "api/rows/number.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal::rows {

using Numbers = std::vector<Number>;

// How a value in the run of a batch relates to that value in the runs of its
// calls alone. A tensor is one of five things:
//
// - *Shared*: the same in all of these runs.
// - It *has rows*: one dimension is a multiple of N, and each call's own tensor
//   is its part of that axis.
// - It *numbers rows*: it has them, but its elements depend on where in the
//   batch their row stands.
// - It *counts rows*: some of its few `elements` depend on N.
// - *Mixed*: anything else. That is no fault until it reaches an output.
//
// A list or an optional is described by what it holds.
struct Fact {
  // A mixed value may still be the least or the greatest of the calls' own, as
  // in a check that every index is in range.
  enum class Extreme : uint8_t { kNone, kLeast, kGreatest };

  // Each element is `stride` times the number of its row, plus something from 0
  // to below `bound`. The stride is irregular if only the shape is known.
  struct Index {
    friend bool operator==(const Index&, const Index&) = default;

    Number stride;
    Number bound;
    int column = -1;  // If this holds only at one place on the last axis.
  };

  static Fact Mixed(const Instruction& at, std::string_view why) {
    return {.mixed_at = &at, .why = why};
  }
  static Fact OfShape(const Shape& shape);
  static Fact OfConstant(const Value& tensor);
  static Fact OfScalar(const Number& number);
  // Covers both. `at` is where they meet.
  static Fact Join(const Fact& a, const Fact& b, const Instruction& at);

  bool is_mixed() const { return mixed_at != nullptr; }
  int rank() const { return dims ? static_cast<int>(dims->size()) : -1; }
  int row_axis() const;  // Or -1.
  bool has_rows() const { return row_axis() >= 0; }
  bool numbers_rows() const { return index && index->stride.known() != 0; }
  bool counts_rows() const;
  bool is_shared() const {
    return !is_mixed() && !has_rows() && !counts_rows();
  }
  // The dimensions that are known.
  Shape shape() const;
  // The tensor, if all its elements are known. Otherwise it is none.
  Value ToValue(DType dtype) const;
  // Gives a new symbol to what is unnamed in a tensor of `dtype`.
  void Name(DType dtype, int& num_symbols);

  friend bool operator==(const Fact&, const Fact&) = default;

  std::optional<Numbers> dims;  // Only a shared tensor may lack a rank.
  // The axis with the rows is a merger of the three axes [repeats, N, rest].
  Number repeats = Number::Known(1);
  std::optional<Numbers> elements;  // Of a few integers or bools.
  std::optional<Index> index;

  bool is_vacant = false;            // A list or optional that holds nothing.
  Number length = Number::Length();  // Of a list. It is always shared.
  int channel = -1;                  // Of a promise and its future.

  const Instruction* mixed_at = nullptr;
  std::string_view why;
  Extreme extreme = Extreme::kNone;
};
using Facts = std::vector<Fact>;

// Whether a tensor is small enough to have its elements followed.
bool HasFewIntegers(DType dtype, const Shape& shape);

}  // namespace mlrt::internal::rows

#endif  // MLRT_API_ROWS_FACT_H_
