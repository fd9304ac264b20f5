#include "kernels/simd/integer_gemm.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

// clang-format off
#define MLRT_USES_INTEGER_DOTS
#include "kernels/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/integer_gemm.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/simd/narrow_weights-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace mlrt::internal::simd::HWY_NAMESPACE {
namespace {

using namespace narrow;  // NOLINT(google-build-using-namespace)

using Bytes = hn::ScalableTag<int8_t>;
using UnsignedBytes = hn::ScalableTag<uint8_t>;
using Shorts = hn::ScalableTag<int16_t>;

constexpr bool kHasDots = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;
constexpr int kMostRows = kLanes == 16 ? 6 : 4;
// Those have two sums for each element.
constexpr int kMostRoundedRows = kLanes == 16 ? 8 : 2;

constexpr int64_t RoundUp(int64_t bytes) { return (bytes + 63) & -64; }

// A row has 4 bytes for each word of a column. Most forms have that twice: in
// one plane for the even terms, and in another for the odd ones. Those are
// bytes for nibbles, and otherwise 16 bits wide, as AVX2's product of bytes
// saturates.
template <WeightFormat kFormat>
struct Planes {
  static constexpr bool kIsOne = kHasDots && kFormat == WeightFormat::kBytes;
  static constexpr int64_t kTerms = kFormat == WeightFormat::kNibbles ? 8 : 4;

  explicit Planes(int64_t depth)
      : words((depth + kTerms - 1) / kTerms),
        odd(RoundUp(4 * words)),
        end(kIsOne ? odd : 2 * odd) {}

  // Stores the terms from `k` on.
  HWY_INLINE void Store(hn::Vec<Bytes> terms, int64_t k, std::byte* row) const {
    const auto pairs = hn::BitCast(Shorts(), terms);
    const auto evens = hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs));
    const auto odds = hn::ShiftRight<8>(pairs);
    if constexpr (kIsOne) {
      hn::StoreU(terms, Bytes(), reinterpret_cast<int8_t*>(row + k));
    } else if constexpr (kFormat == WeightFormat::kBytes) {
      hn::StoreU(evens, Shorts(), reinterpret_cast<int16_t*>(row + k));
      hn::StoreU(odds, Shorts(), reinterpret_cast<int16_t*>(row + odd + k));
    } else {
      const hn::Rebind<int8_t, Shorts> d;
      auto* const to = reinterpret_cast<int8_t*>(row + k / 2);
      hn::StoreU(hn::DemoteTo(d, evens), d, to);
      hn::StoreU(hn::DemoteTo(d, odds), d, to + odd);
    }
  }

  int64_t words;
  int64_t odd;  // These two are in bytes.
  int64_t end;
};

template <typename D>
HWY_INLINE hn::Vec<D> Repeat(D d, const std::byte* word) {
  int32_t bits;
  std::memcpy(&bits, word, sizeof(bits));
  return hn::BitCast(d, hn::Set(Ints(), bits));
}

HWY_INLINE void AddDots(hn::Vec<UnsignedBytes> a, hn::Vec<Bytes> b,
                        IntVector& sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
  // With the intrinsic, GCC keeps two copies of each sum, and moves them about.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::SumOfMulQuadAccumulate(Ints(), a, b, sum);
#endif
}

// Adds the products of `count` words of each column.
template <WeightFormat kFormat, int kRows, int kVectors>
HWY_INLINE void AddWords(const std::byte* a, int64_t a_stride, int64_t odd,
                         const std::byte* b, int64_t panel_bytes, int64_t count,
                         IntVector (&sums)[kRows][kVectors]) {
  constexpr bool kIsNibbles = kFormat == WeightFormat::kNibbles;
  const Ints d;
  const WordVector mask =
      hn::Set(Words(), kIsNibbles ? 0x0f0f0f0f : 0x00ff00ff);
  for (; count > 0; --count, a += 4, b += kWordRowBytes) {
    MLRT_UNROLLED for (int v = 0; v < kVectors; v += 2)
        FetchAhead(b + v / 2 * panel_bytes);
    MLRT_UNROLLED for (int plane = 0; plane < (Planes<kFormat>::kIsOne ? 1 : 2);
                       ++plane) {
      WordVector weights[kVectors];
      MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
        weights[v] = LoadWords(b, panel_bytes, v);
        if (plane == 1)
          weights[v] = hn::ShiftRight<kIsNibbles ? 4 : 8>(weights[v]);
        if (!Planes<kFormat>::kIsOne) weights[v] = hn::And(weights[v], mask);
      }
      MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
        const auto terms = Repeat(Bytes(), a + i * a_stride + plane * odd);
        MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
          const auto bytes = hn::BitCast(UnsignedBytes(), weights[v]);
          IntVector& sum = sums[i][v];
          if constexpr (kHasDots) {
            AddDots(bytes, terms, sum);
          } else if constexpr (kIsNibbles) {
            // Products of nibbles are too small to saturate.
            sum = hn::Add(
                sum, hn::WidenMulPairwiseAdd(
                         d, hn::SatWidenMulPairwiseAdd(Shorts(), bytes, terms),
                         hn::Set(Shorts(), 1)));
          } else {
            sum = hn::Add(
                sum, hn::WidenMulPairwiseAdd(d, hn::BitCast(Shorts(), bytes),
                                             hn::BitCast(Shorts(), terms)));
          }
        }
      }
    }
  }
}

// Calls `tile(rows, row, column)` for tiles of one panel, or with `rows` 0 for
// one row and two panels, which keep more sums in flight.
template <typename Function>
HWY_INLINE void ForEachTile(int64_t rows, int64_t columns, int64_t most_rows,
                            const Function& tile) {
  int64_t j = 0;
  for (; rows == 1 && j + kWidth < columns; j += 2 * kWidth) tile(0, 0, j);
  for (; j < columns; j += kWidth) {
    for (int64_t i = 0; i < rows;) {
      const int64_t left = rows - i;
      const int64_t count = left >= 2 * most_rows ? most_rows
                            : left > most_rows    ? (left + 1) / 2
                                                  : left;
      tile(count, i, j);
      i += count;
    }
  }
}

// ---- Exact products. A row's sum and zero point follow its planes. ----

using BytePlanes = Planes<WeightFormat::kBytes>;

int64_t RowBytes(int64_t depth) { return BytePlanes(depth).end + 64; }

void LayOut(const std::byte* a, bool is_signed, int32_t zero, int64_t rows,
            int64_t depth, std::byte* to) {
  const Bytes d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  const BytePlanes planes(depth);
  const auto flip = hn::Set(d, is_signed ? 0 : -128);
  for (int64_t i = 0; i < rows; ++i, to += RowBytes(depth)) {
    const auto* const row = reinterpret_cast<const int8_t*>(a) + i * depth;
    IntVector sums = hn::Zero(Ints());
    for (int64_t k = 0; k < depth; k += kStep) {
      const auto terms = hn::Xor(
          flip, k + kStep <= depth ? hn::LoadU(d, row + k)
                                   : hn::LoadNOr(flip, d, row + k, depth - k));
      planes.Store(terms, k, to);
      sums = hn::SumOfMulQuadAccumulate(Ints(), hn::Set(UnsignedBytes(), 1),
                                        terms, sums);
    }
    const int32_t last[] = {hn::ReduceSum(Ints(), sums),
                            is_signed ? zero : zero - 128};
    std::memcpy(to + planes.end, last, sizeof(last));
  }
}

// What the zero points and the bias add to some columns: `bias`, less `zeros`
// times the sum of a row, less `sums` times its zero point.
struct Corrections {
  Corrections(const IntegerProduct& p, int64_t j, int vectors) {
    const Ints d;
    for (int v = 0; v < vectors; ++v) {
      IntVector zero = hn::Set(d, p.weight_zero);
      if (p.weight_zeros != nullptr) {
        const auto bytes =
            LoadColumns(hn::Rebind<uint8_t, Ints>(),
                        reinterpret_cast<const uint8_t*>(p.weight_zeros) + j,
                        p.columns - j, v);
        zero = hn::Add(
            zero, p.has_signed_zeros
                      ? hn::PromoteTo(
                            d, hn::BitCast(hn::Rebind<int8_t, Ints>(), bytes))
                      : hn::PromoteTo(d, bytes));
      }
      const IntVector centered_sums =
          hn::Sub(hn::LoadU(d, p.column_sums + j + v * kLanes),
                  hn::Mul(zero, hn::Set(d, static_cast<int32_t>(p.depth))));
      const IntVector column_bias = LoadColumns(
          d, p.bias == nullptr ? nullptr : p.bias + j, p.columns - j, v);
      hn::Store(zero, d, zeros + v * kLanes);
      hn::Store(centered_sums, d, sums + v * kLanes);
      hn::Store(column_bias, d, bias + v * kLanes);
    }
  }

  HWY_ALIGN int32_t zeros[2 * kWidth];
  HWY_ALIGN int32_t sums[2 * kWidth];
  HWY_ALIGN int32_t bias[2 * kWidth];
};

template <int kRows, int kPanels>
HWY_NOINLINE void ExactTile(const IntegerProduct& p, int64_t row,
                            int64_t column, const Corrections& corrections) {
  constexpr int kVectors = 2 * kPanels;
  const Ints d;
  const BytePlanes planes(p.depth);
  const int64_t a_stride = RowBytes(p.depth);
  const std::byte* const a = p.a + row * a_stride;
  IntVector sums[kRows][kVectors];
  MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
    const IntVector row_sum = Repeat(d, a + i * a_stride + planes.end);
    const IntVector row_zero = Repeat(d, a + i * a_stride + planes.end + 4);
    MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
      sums[i][v] = hn::Sub(
          hn::Load(d, corrections.bias + v * kLanes),
          hn::Add(
              hn::Mul(hn::Load(d, corrections.zeros + v * kLanes), row_sum),
              hn::Mul(hn::Load(d, corrections.sums + v * kLanes), row_zero)));
    }
  }
  AddWords<WeightFormat::kBytes>(a, a_stride, planes.odd,
                                 p.panels + column / kWidth * p.panel_bytes,
                                 p.panel_bytes, planes.words, sums);
  int32_t* const c = p.c + row * p.c_stride + column;
  const int64_t c_stride = p.c_stride;
  const int64_t columns = p.columns - column;
  MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
    MLRT_UNROLLED for (int v = 0; v < kVectors; ++v)
        StoreColumns(sums[i][v], c + i * c_stride, columns, v);
  }
}

void MultiplyExactly(const IntegerProduct& p) {
  constexpr decltype(&ExactTile<1, 1>) kTiles[] = {
      ExactTile<1, 2>,        ExactTile<1, 1>,
      ExactTile<2, 1>,        ExactTile<3, 1>,
      ExactTile<4, 1>,        ExactTile<HWY_MIN(5, kMostRows), 1>,
      ExactTile<kMostRows, 1>};
  Corrections corrections(p, 0, 0);
  ForEachTile(p.rows, p.columns, kMostRows,
              [&](int64_t rows, int64_t i, int64_t j) HWY_ATTR {
                if (i == 0) corrections = Corrections(p, j, rows == 0 ? 4 : 2);
                kTiles[rows](p, i, j, corrections);
              });
}

// ---- Products of rounded rows. A RoundedBlock for each block follows. ----

struct RoundedBlock {
  float step;
  // The sum of the rounded terms, or with HasOneZero(), what that zero point
  // adds to a sum of products.
  uint32_t sum;  // It wraps around where a term is not finite.
};

// Then each sum starts from that, which spares a multiply-add for each block.
bool HasOneZero(const NarrowWeights& w) {
  return w.zero_points.type == BlockNumbers::Type::kNone && w.offset >= 0 &&
         w.offset <= 255;
}

int64_t PlaneBytes(const NarrowWeights& w) {
  return w.format == WeightFormat::kNibbles
             ? Planes<WeightFormat::kNibbles>(w.depth).end
             : BytePlanes(w.depth).end;
}

int64_t RoundedRowBytes(const NarrowWeights& w) {
  return PlaneBytes(w) + RoundUp(w.blocks * int64_t{sizeof(RoundedBlock)});
}

// Rounds the terms from `begin` up to `end` of one block, by its `step`.
HWY_INLINE uint32_t RoundTerms(const float* row, int64_t begin, int64_t end,
                               float step, int8_t* to) {
  const Floats d;
  const hn::Rebind<int8_t, Floats> bytes;
  const FloatVector inverse = hn::Set(d, step > 0 ? 1 / step : 0);
  IntVector sums = hn::Zero(Ints());
  for (int64_t k = begin; k < end; k += kLanes, to += kLanes) {
    const IntVector terms =
        hn::NearestInt(hn::Mul(LoadColumns(d, row + k, end - k, 0), inverse));
    sums = hn::Add(sums, terms);
    hn::StoreU(hn::DemoteTo(bytes, terms), bytes, to);
  }
  return hn::ReduceSum(Words(), hn::BitCast(Words(), sums));
}

// NaN if a term is not finite, so that the product is NaN too.
HWY_INLINE float StepOf(const float* terms, int64_t count) {
  const Words d;
  // As integers, the magnitudes keep their order, and NaN is the greatest.
  WordVector most = hn::Zero(d);
  for (int64_t k = 0; k < count; k += kLanes) {
    most = hn::Max(most, hn::BitCast(d, hn::Abs(LoadColumns(Floats(), terms + k,
                                                            count - k, 0))));
  }
  const auto largest = hwy::BitCastScalar<float>(hn::ReduceMax(d, most));
  // The inverse of a smaller step would overflow.
  return largest < 1e-36F ? 0 : largest / 127 + largest * 0;
}

template <WeightFormat kFormat>
void RoundRows(const NarrowWeights& w, const float* a, int64_t rows,
               std::byte* to) {
  constexpr int64_t kStep = hn::MaxLanes(Bytes());
  constexpr int64_t kChunk = 1024;
  const Planes<kFormat> planes(w.depth);
  const uint32_t factor = HasOneZero(w) ? -static_cast<uint32_t>(w.offset) : 1;
  HWY_ALIGN int8_t rounded[kChunk + kStep];
  for (int64_t i = 0; i < rows; ++i, a += w.depth, to += RoundedRowBytes(w)) {
    auto* const blocks = reinterpret_cast<RoundedBlock*>(to + planes.end);
    for (int64_t block = 0; block < w.blocks; ++block) {
      const int64_t k = block * w.block_size;
      blocks[block] = {StepOf(a + k, HWY_MIN(w.block_size, w.depth - k)), 0};
    }
    for (int64_t first = 0; first < w.depth; first += kChunk) {
      const int64_t last = HWY_MIN(first + kChunk, w.depth);
      for (int64_t k = first, block = k / w.block_size; k < last; ++block) {
        const int64_t end = HWY_MIN(last, (block + 1) * w.block_size);
        blocks[block].sum += factor * RoundTerms(a, k, end, blocks[block].step,
                                                 rounded + (k - first));
        k = end;
      }
      std::memset(rounded + (last - first), 0, kStep);
      for (int64_t k = first; k < last; k += kStep)
        planes.Store(hn::Load(Bytes(), rounded + (k - first)), k, to);
    }
  }
}

void Round(const NarrowWeights& w, const float* a, int64_t rows,
           std::byte* to) {
  w.format == WeightFormat::kNibbles
      ? RoundRows<WeightFormat::kNibbles>(w, a, rows, to)
      : RoundRows<WeightFormat::kBytes>(w, a, rows, to);
}

template <WeightFormat kFormat, bool kHasOneZero, int kRows, int kPanels>
HWY_NOINLINE void RoundedTile(const NarrowWeights& w, const NarrowProduct& p) {
  constexpr int kVectors = 2 * kPanels;
  const Floats d;
  const Planes<kFormat> planes(w.depth);
  const int64_t panel = p.first_column / kWidth;
  const int64_t block_words = Planes<kFormat>(w.block_size).words;
  const auto* const a = static_cast<const std::byte*>(p.a);
  FloatVector totals[kRows][kVectors];
  MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
    const FloatVector start = LoadColumns(d, p.start, p.columns, v);
    MLRT_UNROLLED for (int i = 0; i < kRows; ++i) totals[i][v] = start;
  }
  for (int64_t block = 0, word = 0; block < w.blocks;
       ++block, word += block_words) {
    const auto row = [&](int i) HWY_ATTR -> const RoundedBlock& {
      return reinterpret_cast<const RoundedBlock*>(a + i * p.a_stride +
                                                   planes.end)[block];
    };
    const auto sum_of = [&](int i) HWY_ATTR {
      return hn::BitCast(Ints(), hn::Set(Words(), row(i).sum));
    };
    IntVector sums[kRows][kVectors];
    MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
      const IntVector start = kHasOneZero ? sum_of(i) : hn::Zero(Ints());
      MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) sums[i][v] = start;
    }
    AddWords<kFormat>(a + 4 * word, p.a_stride, planes.odd,
                      w.panels + panel * w.panel_bytes + word * kWordRowBytes,
                      w.panel_bytes, HWY_MIN(block_words, planes.words - word),
                      sums);
    const BlockScales<kVectors> s(w, panel, block);
    MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
      MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
        FloatVector sum = hn::ConvertTo(d, sums[i][v]);
        if constexpr (!kHasOneZero) {
          sum = hn::NegMulAdd(s.zeros[v], hn::ConvertTo(d, sum_of(i)), sum);
        }
        totals[i][v] = hn::MulAdd(
            sum, hn::Mul(s.scales[v], hn::Set(d, row(i).step)), totals[i][v]);
      }
    }
  }
  MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
    MLRT_UNROLLED for (int v = 0; v < kVectors; ++v)
        StoreColumns(totals[i][v], p.c + i * p.c_stride, p.columns, v);
  }
}

template <WeightFormat kFormat, bool kHasOneZero, int... kLessOne>
void MultiplyRoundedRows(const NarrowWeights& w, const NarrowProduct& p,
                         std::integer_sequence<int, kLessOne...>) {
  constexpr decltype(&RoundedTile<kFormat, kHasOneZero, 1, 1>) kTiles[] = {
      RoundedTile<kFormat, kHasOneZero, 1, 2>,
      RoundedTile<kFormat, kHasOneZero, kLessOne + 1, 1>...};
  ForEachTile(p.rows, p.columns, kMostRoundedRows,
              [&](int64_t rows, int64_t i, int64_t j)
                  HWY_ATTR { kTiles[rows](w, PartFrom(p, i, j)); });
}

template <WeightFormat kFormat>
void MultiplyRoundedAs(const NarrowWeights& w, const NarrowProduct& p) {
  constexpr auto kHeights = std::make_integer_sequence<int, kMostRoundedRows>();
  HasOneZero(w) ? MultiplyRoundedRows<kFormat, true>(w, p, kHeights)
                : MultiplyRoundedRows<kFormat, false>(w, p, kHeights);
}

void MultiplyRounded(const NarrowWeights& w, const NarrowProduct& p) {
  w.format == WeightFormat::kNibbles
      ? MultiplyRoundedAs<WeightFormat::kNibbles>(w, p)
      : MultiplyRoundedAs<WeightFormat::kBytes>(w, p);
}

const IntegerKernels* IntegerKernelsOfTarget() {
  static constexpr IntegerKernels kKernels = {RowBytes,        LayOut,
                                              MultiplyExactly, RoundedRowBytes,
                                              Round,           MultiplyRounded};
  return &kKernels;
}

}  // namespace
}  // namespace mlrt::internal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mlrt::internal::simd {

HWY_EXPORT(IntegerKernelsOfTarget);

const IntegerKernels& GetIntegerKernels() {
  return *HWY_DYNAMIC_DISPATCH(IntegerKernelsOfTarget)();
}

}  // namespace mlrt::internal::simd
#endif  // HWY_ONCE
