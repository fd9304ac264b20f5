// Ops that find where the greatest or least elements are.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>

#include "kernels/common/lines.h"
#include "kernels/common/move_rules.h"
#include "kernels/common/scalar_math.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/index/indices.h"
#include "kernels/reduce/native_extremes.h"
#include "runtime/base/status.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

using simd::LineOp;

template <typename T, bool kGreatest, bool kLast>
void PlainArgExtreme(const void* x, void* out, const simd::Lines& lines) {
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    for (int64_t column = 0; column < lines.width; ++column) {
      const T* line = static_cast<const T*>(x) +
                      outer * lines.length * lines.inner + column;
      int64_t winner = kLast ? lines.length - 1 : 0;
      T best = line[winner * lines.inner];
      for (int64_t n = 1; n < lines.length && !scalar::IsNan(best); ++n) {
        const int64_t i = kLast ? lines.length - 1 - n : n;
        const T next = line[i * lines.inner];
        if (kGreatest ? next <= best : next >= best) continue;
        best = next;
        winner = i;
      }
      static_cast<int64_t*>(out)[outer * lines.inner + column] = winner;
    }
  }
}

// Finds the winner of each piece, and keeps the best of those.
template <typename T>
absl::Status ArgExtremeOfLongLines(KernelCall& call, const LinePass& pass,
                                   bool greatest, bool last) {
  const int64_t inner = pass.lines.inner;
  MLRT_ASSIGN_OR_RETURN(Value room, call.Scratch(inner * sizeof(int64_t)));
  auto* const found = room.mutable_data<int64_t>();
  std::fill_n(call.out<int64_t>(), pass.lines.outer * inner,
              last ? pass.lines.length - 1 : 0);
  const auto search = [&](int64_t outer, int64_t first, const LinePass& piece) {
    const T* const x = call.in<T>(0) + outer * pass.lines.length * inner;
    int64_t* const winners = call.out<int64_t>() + outer * inner;
    MLRT_RETURN_IF_ERROR(piece.Run(call.host(), x + first * inner, found));
    for (int64_t i = 0; i < inner; ++i) {
      const T best = x[winners[i] * inner + i];
      const T next = x[(first + found[i]) * inner + i];
      if (scalar::IsNan(best) || (greatest ? next <= best : next >= best))
        continue;
      winners[i] = first + found[i];
    }
    return absl::OkStatus();
  };
  return pass.ForEachPiece(call.host(), /*from_the_end=*/last, search);
}

// Searches again the lines that a NaN has won. The first element stands in for
// a winner, as long as none is better than the worst finite number.
template <typename T, bool kGreatest>
absl::Status ReplaceNanWinners(KernelCall& call, const simd::Lines& lines) {
  using Limits = std::numeric_limits<T>;
  int64_t* winner = call.out<int64_t>();
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    const T* line = call.in<T>(0) + outer * lines.length * lines.inner;
    for (int64_t column = 0; column < lines.inner; ++column, ++line, ++winner) {
      if (!scalar::IsNan(line[*winner * lines.inner])) [[likely]]
        continue;
      T best = kGreatest ? Limits::lowest() : Limits::max();
      *winner = 0;
      for (int64_t i = 0; i < lines.length; ++i) {
        if (i % kElementsBetweenStops == 0)
          MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
        const T next = line[i * lines.inner];
        if (kGreatest ? next > best : next < best) {
          best = next;
          *winner = i;
        }
      }
    }
  }
  return absl::OkStatus();
}

template <typename T, bool kGreatest>
absl::Status BindSkippingNan(PrepareContext& context, const LinePass& pass) {
  // Up to here, a pass is not worth sharing among threads.
  constexpr int64_t kFewElements = 1 << 14;
  if (context.shape(0).num_elements() <= kFewElements) {
    return context.Bind(
        [loop = pass.loop, lines = pass.lines](KernelCall& call) {
          loop(call.in(0), call.out(), lines);
          return ReplaceNanWinners<T, kGreatest>(call, lines);
        });
  }
  return context.Bind([pass](KernelCall& call) {
    MLRT_RETURN_IF_ERROR(
        pass.has_long_lines()
            ? ArgExtremeOfLongLines<T>(call, pass, kGreatest, /*last=*/false)
            : pass.Run(call.host(), call.in(0), call.out()));
    return ReplaceNanWinners<T, kGreatest>(call, pass.lines);
  });
}

absl::Status ArgExtremeTypes(RuleContext& context) {
  if (context.Int("last") != 0 && context.Int("skip_nan") != 0)
    return Invalid("takes `last` or `skip_nan`, but not both");
  context.result() = Type::TensorOf(DType::kI64);
  return ExpectDomain(context, 0, Domain::kNumbersOrBool);
}

absl::Status ArgExtremeShapes(RuleContext& context) {
  const Shape& x = context.shape(0);
  if (!x.has_rank()) return absl::OkStatus();
  MLRT_ASSIGN_OR_RETURN(const int axis, AxisAttribute(context, x.rank()));
  if (x[axis] == 0) {
    return Invalid("axis ", axis, " of shape ", x, " has no element to choose");
  }
  Shape& result = context.result().shape = x.WithoutAxis(axis);
  if (context.Int("keep_dims") != 0) result = result.WithAxis(axis, 1);
  return absl::OkStatus();
}

template <bool kGreatest>
absl::Status PrepareArgExtreme(PrepareContext& context) {
  const Shape& x = context.shape(0);
  if (x.num_elements() == 0) return context.BindNothing();
  MLRT_ASSIGN_OR_RETURN(const int axis, AxisAttribute(context, x.rank()));
  const DType dtype =
      context.dtype(0) == DType::kBool ? DType::kU8 : context.dtype(0);
  const bool last = context.Int("last") != 0;
  LinePass pass = {.lines = LinesAlong(x, axis),
                   .nanos_per_element = 2 * kFoldNanos,
                   .in_dtype = dtype,
                   .out_dtype = DType::kI64};
  if (IsFloat(dtype)) {
    constexpr LineOp kOps[2][2] = {{LineOp::kFirstMin, LineOp::kLastMin},
                                   {LineOp::kFirstMax, LineOp::kLastMax}};
    pass.loop = simd::FindLineLoop(kOps[kGreatest][last], dtype == DType::kF64,
                                   pass.lines.inner);
  } else {
    pass.loop = VisitNumber(dtype, [&]<typename T>(T) {
      return last ? PlainArgExtreme<T, kGreatest, true>
                  : PlainArgExtreme<T, kGreatest, false>;
    });
  }
  if (IsFloat(dtype) && context.Int("skip_nan") != 0) {
    return VisitFloat(dtype, [&]<typename T>(T) {
      return BindSkippingNan<T, kGreatest>(context, pass);
    });
  }
  if (!pass.has_long_lines()) return BindLinePass(context, pass);
  return context.Bind([pass, last](KernelCall& call) {
    return VisitNumber(pass.in_dtype, [&]<typename T>(T) {
      return ArgExtremeOfLongLines<T>(call, pass, kGreatest, last);
    });
  });
}

template <bool kGreatest>
OpDef ArgExtremeOp(std::string_view name, std::string_view summary) {
  return {
      .name = name,
      .summary = summary,
      .operands = {"x"},
      .attributes = {AttributeSpec::Default("axis", int64_t{0}),
                     AttributeSpec::Default("keep_dims", int64_t{0}),
                     AttributeSpec::Default("last", int64_t{0}),
                     AttributeSpec::Default("skip_nan", int64_t{0})},
      .types = ArgExtremeTypes,
      .shapes = ArgExtremeShapes,
      .prepare = PrepareArgExtreme<kGreatest>,
      .native =
          [](NativeContext& context) { NativeArgExtreme(context, kGreatest); },
      .batching = Batching::kFirstOperand,
  };
}

// Rough nanoseconds for top_k to consider one element.
constexpr double kSelectionNanos = 4;

// A key that orders elements as their values do, so that one sort serves every
// type. NaN is the greatest, and the two zeros are equal.
template <typename T>
uint64_t OrderKey(T x) {
  constexpr uint64_t kSignBit = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (scalar::IsNan(x)) return UINT64_MAX;
    const auto bits = std::bit_cast<uint64_t>(x + 0.0);
    return x < 0 ? ~bits : bits | kSignBit;
  } else {
    return static_cast<uint64_t>(x) ^ (std::is_signed_v<T> ? kSignBit : 0);
  }
}

// Keeps the best `k` of a line in a heap that has the worst on top.
class Selection {
 public:
  using Candidate = std::pair<uint64_t, int64_t>;  // The key, then the index.

  Selection(Candidate* room, int64_t k) : heap_(room), k_(k) {}

  void Consider(Candidate candidate) {
    if (size_ == k_) {
      if (heap_[0] < candidate) return;
      TakeWorst();
    }
    heap_[size_++] = candidate;
    std::push_heap(heap_, heap_ + size_);
  }
  int64_t TakeWorst() {
    std::pop_heap(heap_, heap_ + size_);
    return heap_[--size_].second;
  }

 private:
  Candidate* const heap_;
  const int64_t k_;
  int64_t size_ = 0;
};

template <typename T>
absl::Status TopK(KernelCall& call, const simd::Lines& lines, int64_t k,
                  bool largest) {
  constexpr int64_t kStepsBetweenChecks = 1 << 14;
  MLRT_ASSIGN_OR_RETURN(Value room,
                        call.Scratch(k * sizeof(Selection::Candidate)));
  Selection best(room.mutable_data<Selection::Candidate>(), k);
  int64_t steps = 0;
  for (int64_t line = 0; line < lines.outer * lines.inner; ++line) {
    const int64_t outer = line / lines.inner;
    const int64_t column = line % lines.inner;
    const T* x = call.in<T>(0) + outer * lines.length * lines.inner + column;
    for (int64_t i = 0; i < lines.length; ++i) {
      const uint64_t key = OrderKey(x[i * lines.inner]);
      best.Consider({largest ? ~key : key, i});
      if (++steps % kStepsBetweenChecks == 0)
        MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
    }
    for (int64_t i = k - 1; i >= 0; --i) {
      const int64_t to = (outer * k + i) * lines.inner + column;
      const int64_t index = call.out<int64_t>(1)[to] = best.TakeWorst();
      call.out<T>(0)[to] = x[index * lines.inner];
      if (++steps % kStepsBetweenChecks == 0)
        MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
    }
  }
  return absl::OkStatus();
}

absl::Status TopKTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectNumber(0));
  MLRT_RETURN_IF_ERROR(TensorThenIntegers(context));
  context.result(1).dtype = DType::kI64;
  return absl::OkStatus();
}

absl::Status TopKShapes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(ExpectOneElement(context, 1));
  Shape shape = context.shape(0);
  if (!shape.has_rank()) return absl::OkStatus();
  MLRT_ASSIGN_OR_RETURN(const int axis, AxisAttribute(context, shape.rank()));
  int64_t k = kUnknownDim;
  if (const Value* value = context.value(1)) {
    k = IndexAt(*value);
    if (k < 0 || (shape[axis] != kUnknownDim && k > shape[axis])) {
      return Invalid("k = ", k, " is out of range for axis ", axis,
                     " of shape ", shape);
    }
  }
  shape[axis] = k;
  context.result(0).shape = context.result(1).shape = shape;
  return absl::OkStatus();
}

absl::Status PrepareTopK(PrepareContext& context) {
  const Shape& result = context.result().shape;
  if (result.num_elements() == 0) return context.BindNothing();
  MLRT_ASSIGN_OR_RETURN(const int axis, AxisAttribute(context, result.rank()));
  return context.Bind(
      [lines = LinesAlong(context.shape(0), axis), k = result[axis],
       largest = context.Int("largest") != 0](KernelCall& call) {
        return VisitNumber(call.operand(0).dtype(), [&]<typename T>(T) {
          return TopK<T>(call, lines, k, largest);
        });
      });
}

}  // namespace

void AddExtremeOps(OpRegistry& registry) {
  registry.Add(
      ArgExtremeOp<true>("arg_max",
                         "The index along `axis` of the greatest element, "
                         "or of a NaN. The first wins a tie, unless `last`. "
                         "With `skip_nan` instead, NaN never beats a finite "
                         "number."));
  registry.Add(
      ArgExtremeOp<false>("arg_min", "As arg_max, for the least element."));
  registry.Add({
      .name = "top_k",
      .summary = "The `k` largest or smallest elements along `axis`, best "
                 "first, and their indices. The lower index wins a tie, and "
                 "NaN counts as the largest value.",
      .operands = {"x", "k"},
      .num_results = 2,
      .attributes = {AttributeSpec::Default("axis", int64_t{-1}),
                     AttributeSpec::Default("largest", int64_t{1})},
      .types = TopKTypes,
      .shapes = TopKShapes,
      .prepare = PrepareTopK,
      .cost =
          [](const RuleContext& context) {
            return context.shape(0).num_elements() * kSelectionNanos;
          },
      .batching = Batching::kFirstOperand,
  });
}

}  // namespace mlrt::internal
