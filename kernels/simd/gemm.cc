#include "kernels/simd/gemm.h"

#include <cstdint>
#include <cstring>

#include "kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/gemm.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

// An array of vectors stays in registers only if its loops are unrolled.
#define MLRT_UNROLLED _Pragma("GCC unroll 8")

HWY_BEFORE_NAMESPACE();
namespace mlrt::internal::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Vector = hn::Vec<hn::ScalableTag<T>>;
template <typename T>
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
// With kTileRows rows, two vectors make 12 sums: 16 registers hold no more.
template <typename T>
constexpr int64_t kWidth = 2 * kLanes<T>;
// The part of a panel that all rows pass over takes half of a small L1 cache.
template <typename T>
constexpr int64_t kBlockDepth = (16 << 10) / (kWidth<T> * sizeof(T));

// Copies a few elements, in less time than a call of memcpy takes.
template <typename T>
HWY_NOINLINE void CopyRows(const T* from, int64_t from_stride, int64_t rows,
                           int64_t columns, T* to, int64_t to_stride) {
  const hn::ScalableTag<T> d;
  for (int64_t i = 0; i < rows; ++i, from += from_stride, to += to_stride) {
    int64_t j = 0;
    for (; j + kLanes<T> <= columns; j += kLanes<T>) {
      hn::StoreU(hn::LoadU(d, from + j), d, to + j);
    }
    hn::StoreN(hn::LoadN(d, from + j, columns - j), d, to + j, columns - j);
  }
}

// Transposes a square whose rows are 16 bytes long.
template <typename T>
HWY_INLINE void TransposeSquare(const T* from, int64_t from_stride, T* to,
                                int64_t to_stride) {
  const hn::Full128<T> d;
  constexpr int kSide = 16 / sizeof(T);
  hn::Vec<decltype(d)> rows[kSide];
  hn::Vec<decltype(d)> mixed[kSide];
  MLRT_UNROLLED for (int i = 0; i < kSide; ++i) {
    rows[i] = hn::LoadU(d, from + i * from_stride);
  }
  MLRT_UNROLLED for (int round = 1; round < kSide; round *= 2) {
    MLRT_UNROLLED for (int i = 0; i < kSide; ++i) {
      const auto first = rows[i / 2];
      const auto second = rows[i / 2 + kSide / 2];
      mixed[i] = i % 2 == 0 ? hn::InterleaveLower(d, first, second)
                            : hn::InterleaveUpper(d, first, second);
    }
    MLRT_UNROLLED for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  MLRT_UNROLLED for (int i = 0; i < kSide; ++i) {
    hn::StoreU(rows[i], d, to + i * to_stride);
  }
}

template <typename T>
HWY_NOINLINE void Transpose(const T* from, int64_t from_stride, int64_t rows,
                            int64_t columns, T* to, int64_t to_stride) {
  constexpr int64_t kSide = 16 / sizeof(T);
  const int64_t square_rows = rows / kSide * kSide;
  const int64_t square_columns = columns / kSide * kSide;
  // The side with the longer stride is likelier to miss the cache, so the inner
  // loops follow its rows. A band is at least a cache line of the other side.
  const int64_t band_rows = to_stride > from_stride ? 256 : 64 / sizeof(T);
  for (int64_t band = 0; band < square_rows; band += band_rows) {
    const int64_t band_end = HWY_MIN(band + band_rows, square_rows);
    for (int64_t j = 0; j < square_columns; j += kSide) {
      for (int64_t i = band; i < band_end; i += kSide) {
        TransposeSquare(from + i * from_stride + j, from_stride,
                        to + j * to_stride + i, to_stride);
      }
    }
  }
  for (int64_t j = square_columns; j < columns; ++j) {
    for (int64_t i = 0; i < square_rows; ++i) {
      to[j * to_stride + i] = from[i * from_stride + j];
    }
  }
  for (int64_t i = square_rows; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      to[j * to_stride + i] = from[i * from_stride + j];
    }
  }
}

// ---- Chains in the order of k. ----

// The first kRows rows and kPanels whole panels of the product.
template <typename T, int kRows, int kPanels>
HWY_NOINLINE void Tile(const Product<T>& p) {
  const hn::ScalableTag<T> d;
  constexpr int kVectors = 2 * kPanels;
  Vector<T> sums[kRows][kVectors];
  MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
    MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
      sums[i][v] =
          p.start == nullptr
              ? hn::Zero(d)
              : hn::LoadU(d, p.start + i * p.start_stride + v * kLanes<T>);
    }
  }
  const T* b = p.b;
  for (const T *a = p.a, *end = a + p.depth; a != end; ++a, b += p.b_stride) {
    Vector<T> weights[kVectors];
    MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
      weights[v] = hn::LoadU(d, b + v / 2 * p.panel_stride + v % 2 * kLanes<T>);
    }
    MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
      const Vector<T> factor = hn::Set(d, a[i * p.a_stride]);
      MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
        sums[i][v] = hn::MulAdd(factor, weights[v], sums[i][v]);
      }
    }
  }
  T* const c = p.c;
  const int64_t c_stride = p.c_stride;
  MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
    MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
      hn::StoreU(sums[i][v], d, c + i * c_stride + v * kLanes<T>);
    }
  }
}

constexpr int64_t MostPanels(int64_t rows) {
  return rows == 1 ? kTilePanels : rows == 2 ? 2 : 1;
}

// By rows and panels, less one each.
template <typename T>
constexpr MultiplyFunction<T> kTiles[kTileRows][kTilePanels] = {
    {Tile<T, 1, 1>, Tile<T, 1, 2>, Tile<T, 1, 3>, Tile<T, 1, 4>},
    {Tile<T, 2, 1>, Tile<T, 2, 2>},
    {Tile<T, 3, 1>},
    {Tile<T, 4, 1>},
    {Tile<T, 5, 1>},
    {Tile<T, 6, 1>},
};

// One tile whose last panel is not full, through buffers that are.
template <typename T, Layout kLayout>
HWY_NOINLINE void RaggedTile(const Product<T>& p) {
  constexpr int64_t kBufferSize = kTileRows * kWidth<T>;
  const int64_t panels = (p.columns + kWidth<T> - 1) / kWidth<T>;
  const MultiplyFunction<T> multiply = kTiles<T>[p.rows - 1][panels - 1];
  HWY_ALIGN T sums[kBufferSize];
  Product<T> tile = p;
  tile.c = sums;
  tile.c_stride = tile.start_stride = panels * kWidth<T>;
  const auto clear = [](T* buffer) HWY_ATTR {
    const hn::ScalableTag<T> d;
    _Pragma("GCC unroll 12") for (int j = 0; j < kBufferSize; j += kLanes<T>) {
      hn::Store(hn::Zero(d), d, buffer + j);
    }
  };
  if (p.start != nullptr) {
    clear(sums);
    CopyRows(p.start, p.start_stride, p.rows, p.columns, sums, tile.c_stride);
    tile.start = sums;
  }
  // The spare lanes read on into the next rows of `b`, which does no harm until
  // they would pass its end. Those last rows are read from a copy.
  int64_t last_rows = 0;
  if constexpr (kLayout == Layout::kRows) {
    const int64_t spare = tile.c_stride - p.columns;
    while (last_rows < p.depth && last_rows * p.b_stride < spare) ++last_rows;
  }
  tile.depth -= last_rows;
  multiply(tile);
  if (last_rows > 0) {
    HWY_ALIGN T copy[kBufferSize];
    clear(copy);
    CopyRows(p.b + tile.depth * p.b_stride, 0, 1,
             (last_rows - 1) * p.b_stride + p.columns, copy, 0);
    tile.a += tile.depth;
    tile.b = copy;
    tile.start = sums;
    tile.depth = last_rows;
    multiply(tile);
  }
  CopyRows(sums, tile.c_stride, p.rows, p.columns, p.c, p.c_stride);
}

// Up to kTileRows rows, which use each element of `b` once.
template <typename T, Layout kLayout>
HWY_NOINLINE void MultiplyFewRows(const Product<T>& p) {
  Product<T> rest = p;
  while (true) {
    const int64_t panels =
        HWY_MIN(MostPanels(p.rows), (rest.columns + kWidth<T> - 1) / kWidth<T>);
    const int64_t columns = panels * kWidth<T>;
    if (columns > rest.columns) return RaggedTile<T, kLayout>(rest);
    kTiles<T>[p.rows - 1][panels - 1](rest);
    if (columns == rest.columns) return;
    rest.columns -= columns;
    rest.b += panels * p.panel_stride;
    rest.c += columns;
    if (rest.start != nullptr) rest.start += columns;
  }
}

// The steps [k, k + most) of the product's chains, but for `b`.
template <typename T>
HWY_INLINE Product<T> Steps(const Product<T>& p, int64_t k, int64_t most) {
  Product<T> part = p;
  part.a += k;
  part.depth = HWY_MIN(most, p.depth - k);
  if (k > 0) {
    part.start = p.c;
    part.start_stride = p.c_stride;
  }
  return part;
}

// Adds the steps [k, k + kSteps) to the chains of a single row.
template <typename T, int kSteps>
HWY_INLINE void AddBandToRow(const Product<T>& p, int64_t k) {
  const T* const b = p.b + k * p.b_stride;
  T factors[kSteps];
  MLRT_UNROLLED for (int i = 0; i < kSteps; ++i) factors[i] = p.a[k + i];
  const auto add = [&](auto d, int64_t j) HWY_ATTR {
    auto sum = hn::LoadU(d, p.c + j);
    MLRT_UNROLLED for (int i = 0; i < kSteps; ++i) {
      sum = hn::MulAdd(hn::Set(d, factors[i]),
                       hn::LoadU(d, b + i * p.b_stride + j), sum);
    }
    hn::StoreU(sum, d, p.c + j);
  };
  int64_t j = 0;
  for (; j + kLanes<T> <= p.columns; j += kLanes<T>)
    add(hn::ScalableTag<T>(), j);
  for (; j < p.columns; ++j) add(hn::CappedTag<T, 1>(), j);
}

// Few rows against a large matrix in place. Going down its columns would defeat
// the prefetchers, so this goes along a band of its rows at a time.
template <typename T>
void MultiplyInBands(const Product<T>& product) {
  constexpr int kBandDepth = 8;
  const Product<T> p = product;  // Stores cannot change a copy.
  for (int64_t k = 0; k < p.depth; k += kBandDepth) {
    if (p.rows == 1 && k > 0 && k + kBandDepth <= p.depth) {
      AddBandToRow<T, kBandDepth>(p, k);
      continue;
    }
    Product<T> band = Steps(p, k, kBandDepth);
    band.b += k * p.b_stride;
    MultiplyFewRows<T, Layout::kRows>(band);
  }
}

// Any number of rows against one panel.
template <typename T>
HWY_NOINLINE void MultiplyPanel(Product<T>& rest) {
  for (int64_t rows_left = rest.rows; rows_left > 0; rows_left -= rest.rows) {
    // The last tiles share their rows evenly, as one of under four rows has
    // too few sums to hide their latency.
    const int64_t tiles_left = (rows_left + kTileRows - 1) / kTileRows;
    rest.rows = tiles_left > 2    ? kTileRows
                : tiles_left == 2 ? (rows_left + 1) / 2
                                  : rows_left;
    if (rest.columns == kWidth<T>) {
      kTiles<T>[rest.rows - 1][0](rest);
    } else {
      RaggedTile<T, Layout::kPanels>(rest);
    }
    rest.a += rest.rows * rest.a_stride;
    rest.c += rest.rows * rest.c_stride;
    if (rest.start != nullptr) rest.start += rest.rows * rest.start_stride;
  }
}

// Lays out the piece of `b` that starts at (k, j) as the panel of `part`.
template <typename T, Layout kLayout>
HWY_INLINE void PackPanel(const Product<T>& p, int64_t k, int64_t j,
                          const Product<T>& part, T* panel) {
  if (part.columns < kWidth<T>) {
    std::memset(panel, 0, part.depth * kWidth<T> * sizeof(T));
  }
  if constexpr (kLayout == Layout::kColumns) {
    Transpose(p.b + j * p.b_stride + k, p.b_stride, part.columns, part.depth,
              panel, kWidth<T>);
  } else if (const T* b = p.b + k * p.b_stride + j; part.columns < kWidth<T>) {
    CopyRows(b, p.b_stride, part.depth, part.columns, panel, kWidth<T>);
  } else {
    const hn::ScalableTag<T> d;
    const int64_t b_stride = p.b_stride;
    for (const T* end = panel + part.depth * kWidth<T>; panel != end;
         panel += kWidth<T>, b += b_stride) {
      hn::Store(hn::LoadU(d, b), d, panel);
      hn::Store(hn::LoadU(d, b + kLanes<T>), d, panel + kLanes<T>);
    }
  }
}

template <typename T, Layout kLayout>
void MultiplyManyRows(const Product<T>& p) {
  for (int64_t k = 0; k == 0 || k < p.depth; k += kBlockDepth<T>) {
    for (int64_t j = 0; j < p.columns; j += kWidth<T>) {
      Product<T> part = Steps(p, k, kBlockDepth<T>);
      part.columns = HWY_MIN(kWidth<T>, p.columns - j);
      part.b_stride = kWidth<T>;
      part.c += j;
      if (part.start != nullptr) part.start += j;
      if constexpr (kLayout == Layout::kPanels) {
        part.b += j / kWidth<T> * p.panel_stride + k * kWidth<T>;
        MultiplyPanel(part);
      } else {
        alignas(64) T panel[kBlockDepth<T> * kWidth<T>];
        PackPanel<T, kLayout>(p, k, j, part, panel);
        part.b = panel;
        MultiplyPanel(part);
      }
    }
  }
}

// ---- Dot products. ----

constexpr int kDotRows = 3;
constexpr int kDotColumns = 4;

// Adds the halves of `v` until 16 bytes are left.
template <typename D>
HWY_INLINE auto Fold(D d, hn::Vec<D> v) {
  if constexpr (d.MaxBytes() == 16) {
    return v;
  } else {
    const hn::Half<D> half;
    return Fold(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

// Stores the total of each vector's lanes. All are summed in the same order.
template <typename T>
HWY_INLINE void StoreTotals(const Vector<T> (&sums)[kDotColumns], T* totals) {
  const hn::ScalableTag<T> wide;
  const hn::Full128<T> d;
  const auto add_pairs = [d](auto low, auto high) HWY_ATTR {
    return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  };
  const auto low = add_pairs(Fold(wide, sums[0]), Fold(wide, sums[1]));
  const auto high = add_pairs(Fold(wide, sums[2]), Fold(wide, sums[3]));
  if constexpr (sizeof(T) == 4) {
    hn::StoreU(add_pairs(low, high), d, totals);
  } else {
    hn::StoreU(low, d, totals);
    hn::StoreU(high, d, totals + 2);
  }
}

// kRows rows from row `first` on, against every column.
template <typename T, int kRows>
HWY_NOINLINE void DotRows(const Product<T>& product, int64_t first) {
  const hn::ScalableTag<T> d;
  const Product<T> p = product;  // Stores cannot change a copy.
  const T* const a = p.a + first * p.a_stride;
  for (int64_t j = 0; j < p.columns; j += kDotColumns) {
    const int64_t count = HWY_MIN(kDotColumns, p.columns - j);
    const T* b[kDotColumns];  // At the edge, the last column is repeated.
    Vector<T> sums[kRows][kDotColumns];
    MLRT_UNROLLED for (int v = 0; v < kDotColumns; ++v) {
      b[v] = p.b + (j + HWY_MIN(v, count - 1)) * p.b_stride;
      MLRT_UNROLLED for (int i = 0; i < kRows; ++i) sums[i][v] = hn::Zero(d);
    }
    const auto step = [&](auto load) HWY_ATTR __attribute__((always_inline)) {
      Vector<T> factors[kRows];
      MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
        factors[i] = load(a + i * p.a_stride);
      }
      MLRT_UNROLLED for (int v = 0; v < kDotColumns; ++v) {
        const Vector<T> weights = load(b[v]);
        MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
          sums[i][v] = hn::MulAdd(factors[i], weights, sums[i][v]);
        }
      }
    };
    int64_t k = 0;
    for (; k + kLanes<T> <= p.depth; k += kLanes<T>) {
      step([&](const T* row) HWY_ATTR { return hn::LoadU(d, row + k); });
    }
    if (k < p.depth) {
      step([&](const T* row)
               HWY_ATTR { return hn::LoadN(d, row + k, p.depth - k); });
    }
    MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
      T* const c = p.c + (first + i) * p.c_stride + j;
      if (count == kDotColumns && p.start == nullptr) {
        StoreTotals(sums[i], c);
        continue;
      }
      T totals[kDotColumns];
      StoreTotals(sums[i], totals);
      for (int v = 0; v < count; ++v) {
        c[v] = p.start == nullptr
                   ? totals[v]
                   : totals[v] + p.start[(first + i) * p.start_stride + j + v];
      }
    }
  }
}

template <typename T>
void MultiplyDots(const Product<T>& p) {
  if (p.columns == 1 && p.c_stride == 1 && p.start == nullptr) {
    // A column of results is also a row, which wastes no part of a tile.
    return DotRows<T, 1>({.a = p.b,
                          .b = p.a,
                          .c = p.c,
                          .depth = p.depth,
                          .columns = p.rows,
                          .b_stride = p.a_stride},
                         0);
  }
  if (p.rows == 1) return DotRows<T, 1>(p, 0);
  // All rows pass over a block of columns while it is in the L1 cache.
  const int64_t block = kDotColumns * (1 + kBlockDepth<T> * kWidth<T> /
                                               kDotColumns / (p.depth + 1));
  for (int64_t j = 0; j < p.columns; j += block) {
    Product<T> part = p;
    part.columns = HWY_MIN(block, p.columns - j);
    part.b += j * p.b_stride;
    part.c += j;
    if (part.start != nullptr) part.start += j;
    int64_t i = 0;
    for (; i + kDotRows <= p.rows; i += kDotRows) DotRows<T, kDotRows>(part, i);
    for (; i < p.rows; ++i) DotRows<T, 1>(part, i);
  }
}

// ---- Depthwise. ----

// Row `i`, in steps of kVectors vectors from column `j` on. Returns the first
// column that is left.
template <int kVectors, typename T, typename D>
HWY_INLINE int64_t DepthwiseRow(D d, const Product<T>& p, int64_t i,
                                int64_t j) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  for (; j + kVectors * kStep <= p.columns; j += kVectors * kStep) {
    hn::Vec<D> sums[kVectors];
    MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
      sums[v] =
          p.start == nullptr
              ? hn::Zero(d)
              : hn::LoadU(d, p.start + i * p.start_stride + j + v * kStep);
    }
    for (int64_t k = 0; k < p.depth; ++k) {
      const T* const a = p.a + i * p.a_stride + k * p.columns + j;
      const T* const b = p.b + k * p.b_stride + j;
      MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
        sums[v] = hn::MulAdd(hn::LoadU(d, a + v * kStep),
                             hn::LoadU(d, b + v * kStep), sums[v]);
      }
    }
    MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
      hn::StoreU(sums[v], d, p.c + i * p.c_stride + j + v * kStep);
    }
  }
  return j;
}

template <typename T>
void MultiplyDepthwise(const Product<T>& product) {
  const Product<T> p = product;  // Stores cannot change a copy.
  for (int64_t i = 0; i < p.rows; ++i) {
    int64_t j = DepthwiseRow<4>(hn::ScalableTag<T>(), p, i, 0);
    j = DepthwiseRow<1>(hn::ScalableTag<T>(), p, i, j);
    DepthwiseRow<1>(hn::CappedTag<T, 1>(), p, i, j);
  }
}

template <typename T>
MultiplyFunction<T> Select(Layout layout, const Product<T>& p) {
  if (layout == Layout::kDots) return MultiplyDots<T>;
  if (layout == Layout::kDepthwise) return MultiplyDepthwise<T>;
  if (layout == Layout::kColumns) return MultiplyManyRows<T, Layout::kColumns>;
  const bool is_packed = layout == Layout::kPanels;
  if (p.rows > kTileRows) {
    return is_packed ? MultiplyManyRows<T, Layout::kPanels>
                     : MultiplyManyRows<T, Layout::kRows>;
  }
  const int64_t panels = p.columns / kWidth<T>;
  if (p.columns % kWidth<T> == 0 && panels <= MostPanels(p.rows)) {
    return kTiles<T>[p.rows - 1][panels - 1];
  }
  if (is_packed) return MultiplyFewRows<T, Layout::kPanels>;
  const bool is_large_and_wide = p.b_stride * sizeof(T) > 512 &&
                                 p.depth * p.b_stride * sizeof(T) > (64 << 10);
  return is_large_and_wide ? MultiplyInBands<T>
                           : MultiplyFewRows<T, Layout::kRows>;
}

template <typename T>
constexpr GemmKernels<T> kKernels = {kWidth<T>, Select<T>, Transpose<T>};

const GemmKernels<float>* FloatKernels() { return &kKernels<float>; }
const GemmKernels<double>* DoubleKernels() { return &kKernels<double>; }

}  // namespace
}  // namespace mlrt::internal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mlrt::internal::simd {

HWY_EXPORT(FloatKernels);
HWY_EXPORT(DoubleKernels);

template <>
const GemmKernels<float>& GetGemmKernels() {
  return *HWY_DYNAMIC_DISPATCH(FloatKernels)();
}

template <>
const GemmKernels<double>& GetGemmKernels() {
  return *HWY_DYNAMIC_DISPATCH(DoubleKernels)();
}

}  // namespace mlrt::internal::simd
#endif
