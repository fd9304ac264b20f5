#include "kernels/simd/reduce.h"

#include <cmath>
#include <cstddef>
#include <cstdint>

// clang-format off
#include "kernels/simd/short_rows.h"
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/reduce.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/simd/vector_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace mlrt::internal::simd::HWY_NAMESPACE {
namespace {

// A line is a row if its elements are consecutive, and then one line fills a
// vector. Other lines are columns, and each lane follows one of them.

template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Vec = hn::Vec<Tag<T>>;
template <typename T>
constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

template <typename T>
HWY_INLINE Vec<T> LoadUpTo(const T* from, int64_t count) {
  return count >= kLanes<T> ? hn::LoadU(Tag<T>(), from)
                            : hn::LoadN(Tag<T>(), from, count);
}

template <typename T>
HWY_INLINE void StoreUpTo(Vec<T> v, T* to, int64_t count) {
  if (count >= kLanes<T>) {
    hn::StoreU(v, Tag<T>(), to);
  } else {
    hn::StoreN(v, Tag<T>(), to, count);
  }
}

template <BinaryOp kOp, typename T>
HWY_INLINE Vec<T> Identity() {
  return hn::Set(Tag<T>(), kOp == BinaryOp::kMin   ? INFINITY
                           : kOp == BinaryOp::kMax ? -INFINITY
                                                   : kOp == BinaryOp::kMul);
}

// Combines `count` vectors of `width` lanes that are `step` elements apart.
template <BinaryOp kOp, typename T>
HWY_INLINE Vec<T> FoldBlock(const T* x, int64_t count, int64_t step,
                            int64_t width) {
  Vec<T> total = Identity<kOp, T>();
  // A tree of four shortens the chain of dependent instructions.
  for (; count >= 4; count -= 4, x += 4 * step) {
    const auto a = Apply<kOp>(LoadUpTo(x, width), LoadUpTo(x + step, width));
    const auto b = Apply<kOp>(LoadUpTo(x + 2 * step, width),
                              LoadUpTo(x + 3 * step, width));
    total = Apply<kOp>(total, Apply<kOp>(a, b));
  }
  for (; count > 0; --count, x += step) {
    total = Apply<kOp>(total, LoadUpTo(x, width));
  }
  return total;
}

// A long line is folded in halves, so that the rounding error of a sum grows
// only with the logarithm of its length.
constexpr int64_t kLongestBlock = 256;

template <BinaryOp kOp, typename T>
HWY_NOINLINE Vec<T> FoldHalves(const T* x, int64_t count, int64_t step,
                               int64_t width) {
  if (count <= kLongestBlock) return FoldBlock<kOp>(x, count, step, width);
  const int64_t half = count / 2;
  return Apply<kOp>(
      FoldHalves<kOp>(x, half, step, width),
      FoldHalves<kOp>(x + half * step, count - half, step, width));
}

template <BinaryOp kOp, typename T>
HWY_INLINE Vec<T> Fold(const T* x, int64_t count, int64_t step, int64_t width) {
  return count <= kLongestBlock && width >= kLanes<T>
             ? FoldBlock<kOp>(x, count, step, kLanes<T>)
             : FoldHalves<kOp>(x, count, step, width);
}

template <BinaryOp kOp, typename T>
HWY_INLINE T FoldRow(const T* x, int64_t length) {
  const Tag<T> d;
  const int64_t rest = length & (kLanes<T> - 1);
  Vec<T> v = Fold<kOp>(x, length / kLanes<T>, kLanes<T>, kLanes<T>);
  if (rest > 0) {
    v = Apply<kOp>(v,
                   hn::LoadNOr(Identity<kOp, T>(), d, x + length - rest, rest));
  }
  if constexpr (kOp == BinaryOp::kAdd) {
    return hn::ReduceSum(d, v);
  } else if constexpr (kOp == BinaryOp::kMul) {
    T lanes[kLanes<T>];
    hn::StoreU(v, d, lanes);
    T product = 1;
    for (const T lane : lanes) product *= lane;
    return product;
  } else {
    if (!hn::AllFalse(d, hn::IsNaN(v))) return NAN;
    return kOp == BinaryOp::kMin ? hn::ReduceMin(d, v) : hn::ReduceMax(d, v);
  }
}

// Each op has Row(), and Columns() for up to one vector of them.

template <typename T, BinaryOp kOp>
struct Reduce {
  using Out = T;
  static constexpr bool kKeepsLength = false;

  static HWY_INLINE void Row(const T* x, T* out, int64_t length) {
    *out = FoldRow<kOp>(x, length);
  }

  static HWY_INLINE void Columns(const T* x, T* out, int64_t length,
                                 int64_t step, int64_t width) {
    StoreUpTo(Fold<kOp>(x, length, step, width), out, width);
  }
};

// Finds the extreme value, and then looks for it.
template <typename T, BinaryOp kOp, bool kLast>
struct Locate {
  using Out = int64_t;
  static constexpr bool kKeepsLength = false;

  static HWY_INLINE auto Wins(Vec<T> v, Vec<T> best) {
    return hn::Or(hn::Eq(v, best), hn::IsNaN(v));
  }

  static HWY_INLINE void Row(const T* x, int64_t* out, int64_t length) {
    const Tag<T> d;
    const Vec<T> best = hn::Set(d, FoldRow<kOp>(x, length));
    *out = 0;
    for (int64_t done = 0; done < length; done += kLanes<T>) {
      const int64_t count = HWY_MIN(kLanes<T>, length - done);
      const int64_t i = kLast ? length - done - count : done;
      const auto wins =
          hn::And(Wins(LoadUpTo(x + i, count), best), hn::FirstN(d, count));
      if (hn::AllFalse(d, wins)) continue;
      *out = i + (kLast ? hn::FindKnownLastTrue(d, wins)
                        : hn::FindKnownFirstTrue(d, wins));
      return;
    }
  }

  static HWY_INLINE void Columns(const T* x, int64_t* out, int64_t length,
                                 int64_t step, int64_t width) {
    const hn::RebindToSigned<Tag<T>> di;
    const Vec<T> best = Fold<kOp>(x, length, step, width);
    auto index = hn::Set(di, kLast ? 0 : length - 1);
    auto winner = index;
    for (int64_t n = 0; n < length; ++n) {
      const T* row = x + (kLast ? n : length - 1 - n) * step;
      winner = hn::IfThenElse(
          hn::RebindMask(di, Wins(LoadUpTo(row, width), best)), index, winner);
      index = hn::Add(index, hn::Set(di, kLast ? 1 : -1));
    }
    hwy::MakeSigned<T> lanes[kLanes<T>];
    hn::StoreU(winner, di, lanes);
    for (int64_t i = 0; i < width; ++i) out[i] = lanes[i];
  }
};

// Subtracting the greatest element first keeps exp() from overflowing.
template <typename T, bool kLog>
struct Softmax {
  using Out = T;
  static constexpr bool kKeepsLength = true;

  // `total` is the sum of the exponentials in `out`, or its logarithm.
  static HWY_INLINE void Normalize(const T* x, T* out, int64_t count,
                                   Vec<T> greatest, Vec<T> total) {
    StoreUpTo(kLog ? hn::Sub(hn::Sub(LoadUpTo(x, count), greatest), total)
                   : hn::Div(LoadUpTo(out, count), total),
              out, count);
  }

  static HWY_INLINE void Exponentiate(const T* x, T* out, int64_t count,
                                      Vec<T> greatest) {
    StoreUpTo(Exp(hn::Sub(LoadUpTo(x, count), greatest)), out, count);
  }

  static HWY_INLINE void Row(const T* x, T* out, int64_t length) {
    const Vec<T> greatest =
        hn::Set(Tag<T>(), FoldRow<BinaryOp::kMax>(x, length));
    for (int64_t i = 0; i < length; i += kLanes<T>) {
      Exponentiate(x + i, out + i, length - i, greatest);
    }
    const T sum = FoldRow<BinaryOp::kAdd>(out, length);
    const Vec<T> total = hn::Set(Tag<T>(), kLog ? std::log(sum) : sum);
    for (int64_t i = 0; i < length; i += kLanes<T>) {
      Normalize(x + i, out + i, length - i, greatest, total);
    }
  }

  static HWY_INLINE void Columns(const T* x, T* out, int64_t length,
                                 int64_t step, int64_t width) {
    const Vec<T> greatest = FoldHalves<BinaryOp::kMax>(x, length, step, width);
    for (int64_t i = 0; i < length * step; i += step) {
      Exponentiate(x + i, out + i, width, greatest);
    }
    T sums[kLanes<T>];
    hn::StoreU(FoldHalves<BinaryOp::kAdd>(out, length, step, width), Tag<T>(),
               sums);
    for (int64_t i = 0; kLog && i < width; ++i) sums[i] = std::log(sums[i]);
    const Vec<T> total = hn::LoadU(Tag<T>(), sums);
    for (int64_t i = 0; i < length * step; i += step) {
      Normalize(x + i, out + i, width, greatest, total);
    }
  }
};

template <typename T, typename Op>
HWY_INLINE void EachRow(const void* x, void* out, int64_t rows,
                        int64_t length) {
  for (int64_t row = 0; row < rows; ++row) {
    Op::Row(static_cast<const T*>(x) + row * length,
            static_cast<Op::Out*>(out) + row * (Op::kKeepsLength ? length : 1),
            length);
  }
}

template <typename T, typename Op>
void OverRows(const void* x, void* out, const Lines& lines) {
  const int64_t length = lines.length;
  MLRT_UNROLL_SHORT_ROWS(length, kLanes<T>,
                         EachRow<T, Op>(x, out, lines.outer, length))
}

template <typename T, typename Op>
void OverColumns(const void* x, void* out, const Lines& lines) {
  const auto [outer, length, inner, width] = lines;
  const auto* from = static_cast<const T*>(x);
  auto* to = static_cast<Op::Out*>(out);
  for (int64_t n = 0; n < outer; ++n) {
    for (int64_t i = 0; i < width; i += kLanes<T>) {
      Op::Columns(from + i, to + i, length, inner,
                  HWY_MIN(kLanes<T>, width - i));
    }
    from += length * inner;
    to += Op::kKeepsLength ? length * inner : inner;
  }
}

template <typename T, typename... Ops>
constexpr LineLoop kLoopsOf[sizeof...(Ops)][2] = {
    {OverColumns<T, Ops>, OverRows<T, Ops>}...};

// In the order of LineOp.
template <typename T>
constexpr auto* kLoops =
    kLoopsOf<T, Reduce<T, BinaryOp::kAdd>, Reduce<T, BinaryOp::kMul>,
             Reduce<T, BinaryOp::kMin>, Reduce<T, BinaryOp::kMax>,
             Locate<T, BinaryOp::kMin, false>, Locate<T, BinaryOp::kMax, false>,
             Locate<T, BinaryOp::kMin, true>, Locate<T, BinaryOp::kMax, true>,
             Softmax<T, false>, Softmax<T, true>>;

LineLoop FindLoop(LineOp op, bool is_f64, bool over_rows) {
  return (is_f64 ? kLoops<double>
                 : kLoops<float>)[static_cast<int>(op)][over_rows];
}

}  // namespace
}  // namespace mlrt::internal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mlrt::internal::simd {

HWY_EXPORT(FindLoop);

LineLoop FindLineLoop(LineOp op, bool is_f64, int64_t inner) {
  return HWY_DYNAMIC_DISPATCH(FindLoop)(op, is_f64, inner == 1);
}

}  // namespace mlrt::internal::simd
#endif  // HWY_ONCE
