// A tournament between neighbors, so that a tie can go by their order.

#include "kernels/reduce/native_extremes.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/common/lines.h"
#include "kernels/common/move_rules.h"
#include "kernels/common/native_forms.h"

namespace mlrt::internal {
namespace {

using native::Builder;
using native::Condition;
using native::Element;
using native::Elements;
using native::Id;
using native::VectorType;

// Among floats, the indices are floats too.
struct Players {
  Elements values;
  Elements indices;
};

// The first or the second of each pair. A last one that is left over is both.
Players Side(const Players& all, const simd::Lines& lines, int side) {
  Players some;
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    for (int64_t i = 0; i < lines.length; i += 2) {
      const int64_t row =
          outer * lines.length + std::min(i + side, lines.length - 1);
      for (int64_t at = row * lines.inner; at < (row + 1) * lines.inner; ++at) {
        some.values.push_back(all.values[at]);
        some.indices.push_back(all.indices[at]);
      }
    }
  }
  return some;
}

// `b` wins where `left` is less than `right`, or with `on_ties` no greater.
struct Match {
  const Players& a;
  const Players& b;
  const Elements& left;
  const Elements& right;
  bool on_ties;
};

Players PlayFloats(Builder& builder, DType dtype, const Match& match) {
  const Elements wins = builder.Map(
      dtype, {{match.left}, {match.right}}, [&](VectorType type, const Id* in) {
        return builder.Compare(
            match.on_ties ? Condition::kLessEqual : Condition::kLess, type,
            in[0], in[1]);
      });
  const auto choose = [&](const Elements& a, const Elements& b) {
    return SelectFloats(builder, dtype, wins, b, a);
  };
  return {choose(match.a.values, match.b.values),
          choose(match.a.indices, match.b.indices)};
}

Players PlayIntegers(Builder& builder, DType dtype, const Match& match) {
  const Condition condition =
      dtype == DType::kU64
          ? (match.on_ties ? Condition::kBelowEqual : Condition::kBelow)
          : (match.on_ties ? Condition::kLessEqual : Condition::kLess);
  Players winners;
  for (size_t i = 0; i < match.left.size(); ++i) {
    const auto at = [&](const Elements& elements) {
      return builder.IntegerOf(elements[i], dtype);
    };
    const Id wins = builder.Compare(condition, at(match.left), at(match.right));
    const auto choose = [&](const Elements& a, const Elements& b) {
      return builder.OfInteger(builder.Select(wins, at(b), at(a)));
    };
    winners.values.push_back(choose(match.a.values, match.b.values));
    winners.indices.push_back(choose(match.a.indices, match.b.indices));
  }
  return winners;
}

}  // namespace

void NativeArgExtreme(NativeContext& context, bool greatest) {
  const Shape& shape = context.shape(0);
  const DType dtype = context.dtype(0);
  const bool is_float = IsFloat(dtype);
  if (!context.is_small() ||
      shape.num_elements() > native::kMostComputedElements ||
      (is_float ? context.result().shape : shape).num_elements() >
          kMostNativeIntegers)
    return;
  Builder& builder = context.builder();
  simd::Lines lines = LinesAlong(shape, *AxisAttribute(context, shape.rank()));
  Players players = {context.elements(0)};
  builder.GuardAgainstNan(players.values, dtype);
  for (int64_t at = 0; at < shape.num_elements(); ++at) {
    const int64_t index = at / lines.inner % lines.length;
    players.indices.push_back(
        is_float ? Element::Float(dtype, static_cast<double>(index))
                 : Element::Constant(index));
  }
  for (; lines.length > 1; lines.length = (lines.length + 1) / 2) {
    const Players a = Side(players, lines, 0);
    const Players b = Side(players, lines, 1);
    players = (is_float ? PlayFloats : PlayIntegers)(
        builder, dtype,
        {a, b, (greatest ? a : b).values, (greatest ? b : a).values,
         context.Int("last") != 0});
  }
  if (is_float) {
    for (Element& index : players.indices) {
      index =
          builder.OfInteger(builder.Vector(native::Op::kTruncate, {dtype, 16},
                                           builder.Pack({&index, 1}, dtype)));
    }
  }
  context.SetResult(std::move(players.indices));
}

}  // namespace mlrt::internal
