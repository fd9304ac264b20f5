#include "compiler/compose/einsum.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "runtime/base/status.h"

namespace mlrt::internal::inline compose {
namespace {

using ::absl::StrContains;

constexpr char kEllipsis = '.';

// A tensor with a label for each axis. Every term has one ellipsis, for axes
// that broadcast, so that nothing here needs to know a rank.
struct Term {
  // The axis of a label: counted from the end if it follows the ellipsis.
  int64_t Axis(char label) const {
    const int64_t place = labels.find(label);
    return place < labels.find(kEllipsis) ? place : place - std::ssize(labels);
  }

  Expr x;
  std::string labels;
};

// The characters of `labels` that `others` has, or lacks, but not the ellipsis.
std::string Filter(std::string labels, std::string_view others, bool has) {
  std::erase_if(labels, [&](char label) {
    return label == kEllipsis || StrContains(others, label) != has;
  });
  return labels;
}

// Puts the axes of `term` in the order of `labels`.
Expr Arrange(Term term, const std::string& labels) {
  if (term.labels == labels) return term.x;
  const int hidden = term.x.rank() - static_cast<int>(labels.size() - 1);
  if (hidden >= 0) {
    const int64_t first_hidden = term.labels.find(kEllipsis);
    Ints permutation;
    for (char label : labels) {
      if (label == kEllipsis) {
        for (int i = 0; i < hidden; ++i)
          permutation.push_back(first_hidden + i);
      } else {
        permutation.push_back((term.Axis(label) + term.x.rank()) %
                              term.x.rank());
      }
    }
    return std::ranges::is_sorted(permutation) ? term.x
                                               : Transpose(term.x, permutation);
  }
  const auto move = [&](char label, bool to_front) {
    term.x = MoveAxis(term.x, term.Axis(label), to_front ? 0 : -1);
    std::erase(term.labels, label);
    term.labels.insert(to_front ? term.labels.begin() : term.labels.end(),
                       label);
  };
  const size_t ellipsis = labels.find(kEllipsis);
  for (size_t i = ellipsis; i > 0; --i) move(labels[i - 1], true);
  for (char label : labels.substr(ellipsis + 1)) move(label, false);
  return term.x;
}

// Replaces the last `count` axes of `x` with `dims`.
Expr ReshapeTail(Expr x, size_t count, Exprs dims) {
  const Expr shape = ShapeOf(x);
  for (Expr& dim : dims) dim = Vector({dim});
  dims.insert(
      dims.begin(),
      count == 0 ? shape : Slice(shape, 0, 0, -static_cast<double>(count)));
  return Reshape(x, Concat(dims, 0));
}

// Keeps only the diagonal of the axes that share a label.
Term TakeDiagonals(Term term) {
  // A label that repeats becomes the digit of its place, so that all differ.
  const std::string original = term.labels;
  for (size_t i = 0; i < original.size(); ++i) {
    if (original.find(original[i]) != i) term.labels[i] = '0' + i;
  }
  for (size_t i = 0; i < original.size(); ++i) {
    if (original.find(original[i]) == i) continue;
    const std::string pair = {original[i], static_cast<char>('0' + i)};
    std::string others = term.labels;
    std::erase_if(others, [&](char label) { return StrContains(pair, label); });
    const Expr x = Arrange(term, others + pair);
    const Expr size = Require(Dim(x, -1), SameSize(Dim(x, -1), Dim(x, -2)),
                              "axes with the same label differ in size");
    term = {
        Gather(ReshapeTail(x, 2, {size * size}), Iota(size) * (size + 1), -1),
        others + original[i]};
  }
  return term;
}

Term SumAllBut(Term term, std::string_view kept) {
  const std::string summed = Filter(term.labels, kept, false);
  if (summed.empty()) return term;
  Ints axes;
  for (char label : summed) axes.push_back(term.Axis(label));
  std::erase_if(term.labels,
                [&](char label) { return StrContains(summed, label); });
  return {Op("reduce_sum", {term.x, axes}), term.labels};
}

Exprs DimsOf(const Term& term, std::string_view labels) {
  Exprs dims;
  for (char label : labels) dims.push_back(Dim(term.x, term.Axis(label)));
  return dims;
}

// The term as matrices. Its last axes are `rows` and then `columns`.
Expr AsMatrices(const Term& term, const std::string& rows,
                const std::string& columns) {
  if (rows.size() == 1 && columns.size() == 1) return term.x;
  const auto product = [&](std::string_view labels) {
    Expr size = term.x.Int(1);
    for (const Expr& dim : DimsOf(term, labels)) size = size * dim;
    return size;
  };
  return ReshapeTail(term.x, rows.size() + columns.size(),
                     {product(rows), product(columns)});
}

// Stretches `term` to the size that `other` has, along each of `labels` where
// its own is 1. The labels follow the ellipsis.
Expr Stretch(Term term, const Term& other, std::string_view labels) {
  for (char label : labels) {
    const int64_t axis = term.Axis(label);
    const int64_t own = term.x.known_dim(axis);
    if (own > 1 || other.x.known_dim(other.Axis(label)) == 1) continue;
    const Ints ones(-axis - 1, 1);
    term.x =
        Op("expand", {term.x, Vector({Dim(other.x, other.Axis(label)), ones})});
  }
  return term.x;
}

// Multiplies two terms, and sums over the labels that are not `needed` later.
Term Contract(Term a, Term b, const std::string& needed, bool sums_broadcast) {
  a = SumAllBut(a, needed + b.labels);
  b = SumAllBut(b, needed + a.labels);
  const std::string shared = Filter(a.labels, b.labels, true);
  const std::string batch = Filter(shared, needed, true);
  const std::string inner = Filter(shared, needed, false);
  const std::string rows = Filter(a.labels, shared, false);
  const std::string columns = Filter(b.labels, shared, false);
  const auto arrange = [&](const Term& term, const std::string& last) {
    const std::string labels = kEllipsis + batch + last;
    return Term{Arrange(term, labels), labels};
  };
  a = arrange(a, rows + inner);
  b = arrange(b, inner + columns);
  if (sums_broadcast) {
    a.x = Stretch(a, b, inner);
    b.x = Stretch(b, a, inner);
  }
  // Once several axes are merged, the product could not tell that they differ.
  for (size_t i = 0; inner.size() > 1 && i < inner.size(); ++i) {
    a.x = Require(
        a.x, SameSize(Dim(a.x, a.Axis(inner[i])), Dim(b.x, b.Axis(inner[i]))),
        "axes with the same label differ in size");
  }
  const Expr left = AsMatrices(a, rows, inner);
  Expr product = Op("matmul", {left, AsMatrices(b, inner, columns)});
  if (rows.size() != 1 || columns.size() != 1) {
    Exprs dims = DimsOf(a, rows);
    for (const Expr& dim : DimsOf(b, columns)) dims.push_back(dim);
    product = ReshapeTail(product, 2, dims);
  }
  return {product, kEllipsis + batch + rows + columns};
}

bool IsWellFormed(const std::string& labels) {
  return labels.size() <= kMaxRank + 1 &&
         std::ranges::count(labels, kEllipsis) <= 1 &&
         std::ranges::all_of(labels, [](char label) {
           return absl::ascii_isalpha(label) || label == kEllipsis;
         });
}

// Without "->", the result has the labels that appear once, in alphabetical
// order.
std::string ImplicitResult(const std::string& operands) {
  std::string labels(1, kEllipsis);
  for (char label = 'A'; label <= 'z'; ++label) {
    if (std::ranges::count(operands, label) == 1) labels += label;
  }
  return labels;
}

}  // namespace

Expr Einsum(std::string_view equation, const Exprs& inputs,
            bool sums_broadcast) {
  const std::vector<std::string> sides =
      absl::StrSplit(absl::StrReplaceAll(equation, {{" ", ""}, {"...", "."}}),
                     absl::MaxSplits("->", 1));
  const std::vector<std::string> operands = absl::StrSplit(sides[0], ',');
  std::string result = sides.size() == 2 ? sides[1] : ImplicitResult(sides[0]);
  const bool is_valid =
      operands.size() == inputs.size() && IsWellFormed(result) &&
      std::ranges::all_of(operands, IsWellFormed) &&
      std::ranges::all_of(Filter(result, "", false), [&](char label) {
        return std::ranges::count(result, label) == 1 &&
               StrContains(sides[0], label);
      });
  if (!is_valid) {
    inputs[0].builder().Fail(Invalid("equation '", equation, "' is not valid"));
    return inputs[0];
  }

  std::map<char, size_t> last_operand;
  for (size_t i = 0; i < operands.size(); ++i) {
    for (char label : operands[i]) last_operand[label] = i;
  }
  Term term;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Term next = {inputs[i], operands[i]};
    std::string needed = result;
    for (const auto& [label, last] : last_operand) {
      if (last > i) needed += label;
    }
    if (!StrContains(next.labels, kEllipsis)) {
      next = {WithRank(next.x, next.labels.size()), kEllipsis + next.labels};
    }
    next = TakeDiagonals(next);
    term = i == 0 ? next : Contract(term, next, needed, sums_broadcast);
  }
  term = SumAllBut(term, result);
  if (StrContains(result, kEllipsis)) return Arrange(term, result);
  const Expr y = Arrange(term, kEllipsis + result);
  if (!StrContains(sides[0], kEllipsis)) return y;
  return Op("reduce_sum", {y, Iota(Rank(y) - result.size())});
}

}  // namespace mlrt::internal::inline compose
