#include "api/rows/reshape_rules.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/types/span.h"

namespace mlrt::internal::rows {
namespace {

Number ProductBefore(const Numbers& dims, int axis) {
  return Number::Product(absl::MakeConstSpan(dims).first(axis));
}

Number ProductFrom(const Numbers& dims, int axis) {
  return Number::Product(absl::MakeConstSpan(dims).subspan(axis));
}

// In memory, operand 0 is [before, N, after] whatever its shape. An axis of
// `dims` has its rows if it cuts neither of the other two in an odd place.
Fact Regroup(const OpUse& op, Numbers dims) {
  const Fact& x = op[0];
  Fact result = {.dims = std::move(dims)};
  if (!x.has_rows()) return result.has_rows() ? op.Counts() : result;
  const int from = x.row_axis();
  const int to = result.row_axis();
  if (to < 0) return op.Mixes();
  const Number before = ProductBefore(*x.dims, from) * x.repeats;
  const Number after = ProductFrom(*x.dims, from)
                           .Over(x.repeats * Number::Rows())
                           .value_or(Number::Length());
  const Number outer = ProductBefore(*result.dims, to);
  const Number inner = ProductFrom(*result.dims, to + 1);
  Number& dim = (*result.dims)[to];
  const Number per_row = dim.Over(Number::Rows()).value_or(Number::Length());
  // The op checks that outer * per_row * inner is before * after.
  if (outer.Is(before) || (per_row * inner).Is(after)) return result;
  const std::optional<Number> repeats = before.Over(outer);
  const std::optional<Number> rest = after.Over(inner);
  if (repeats && rest) {
    dim = *repeats * Number::Rows() * *rest;
    result.repeats = *repeats;
    return result;
  }
  if (!inner.Is(after) && !(outer * per_row).Is(before)) return op.Mixes();
  result.repeats = per_row;
  return result;
}

}  // namespace

Fact Reshape(const OpUse& op) {
  const Fact& x = op[0];
  if (!op[1].elements) return op.Unknown();
  const bool copies_zeros = op.context().Int("copy_zeros") != 0;
  const Number total = Number::Product(*x.dims);
  Numbers dims = *op[1].elements;
  int inferred = -1;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    Number& dim = dims[axis];
    if (dim.known() == -1) {
      inferred = axis;
      dim = Number::Known(1);
    } else if (copies_zeros && dim.known() == 0 && axis < x.rank()) {
      dim = (*x.dims)[axis];
    } else if (!dim.is_shared() && !dim.is_per_row()) {
      return op.Counts();
    } else if (dim.least() < 0 ||
               (copies_zeros && !dim.HasOnlySymbolsOf(total))) {
      // In a run it may be a -1 or a 0, which stand for other lengths.
      if (copies_zeros && dim.is_shared() && axis == x.row_axis())
        return op.Unknown();
      dim = dim.is_shared() ? Number::Length()
                            : Number::Length() * Number::Rows();
    }
  }
  if (inferred >= 0) {
    const Number others = Number::Product(dims);
    const std::optional<Number> rest = total.Over(others);
    if (!rest && x.has_rows() && others.is_shared()) return op.Mixes();
    dims[inferred] = rest.value_or(Number::Length());
  }
  return Regroup(op, std::move(dims));
}

Fact Flatten(const OpUse& op) {
  const Fact& x = op[0];
  const int axis =
      op.context().Int("axis") == x.rank() ? x.rank() : op.Axis(x.rank());
  if (axis < 0) return op.Unknown();
  return Regroup(op,
                 {ProductBefore(*x.dims, axis), ProductFrom(*x.dims, axis)});
}

}  // namespace mlrt::internal::rows
