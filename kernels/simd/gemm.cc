// The products that are one chain of multiply-adds for each element, and the
// choice among all products.

#include "kernels/simd/gemm.h"

#include <algorithm>
#include <cstdint>

#include "kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/gemm.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "kernels/simd/gemm_blocks-inl.h"
#include "kernels/simd/gemm_lanes-inl.h"
#include "kernels/simd/gemm_runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mlrt::internal::simd::HWY_NAMESPACE {
namespace gemm {
namespace {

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

// As Tile(), for one of many tiles on a packed panel, of which `p.columns` are
// wanted. With each step it fetches from `ahead`, which moves by `pace` bytes.
template <typename T, int kRows, bool kIsRagged>
HWY_NOINLINE void PanelTile(const Product<T>& p, const char* ahead,
                            int64_t pace) {
  const hn::ScalableTag<T> d;
  const size_t counts[] = {
      static_cast<size_t>(p.columns),
      static_cast<size_t>(HWY_MAX(p.columns - kLanes<T>, 0))};
  Vector<T> sums[kRows][2];
  MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
    MLRT_UNROLLED for (int v = 0; v < 2; ++v) {
      sums[i][v] = hn::Zero(d);
      if (p.start == nullptr) continue;
      const T* const start = p.start + i * p.start_stride + v * kLanes<T>;
      sums[i][v] =
          kIsRagged ? hn::LoadN(d, start, counts[v]) : hn::LoadU(d, start);
    }
  }
  const T* b = p.b;
  for (const T *a = p.a, *end = a + p.depth; a != end;
       ++a, b += kWidth<T>, ahead += pace) {
    const Vector<T> weights[] = {hn::LoadU(d, b), hn::LoadU(d, b + kLanes<T>)};
    __builtin_prefetch(ahead, /*rw=*/0, /*locality=*/2);
    MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
      const Vector<T> factor = hn::Set(d, a[i * p.a_stride]);
      sums[i][0] = hn::MulAdd(factor, weights[0], sums[i][0]);
      sums[i][1] = hn::MulAdd(factor, weights[1], sums[i][1]);
    }
  }
  T* const c = p.c;
  const int64_t c_stride = p.c_stride;
  MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
    MLRT_UNROLLED for (int v = 0; v < 2; ++v) {
      T* const to = c + i * c_stride + v * kLanes<T>;
      kIsRagged ? hn::StoreN(sums[i][v], d, to, counts[v])
                : hn::StoreU(sums[i][v], d, to);
    }
  }
}

template <typename T, bool kIsRagged>
constexpr decltype(&PanelTile<T, 1, false>) kPanelTiles[kTileRows] = {
    PanelTile<T, 1, kIsRagged>, PanelTile<T, 2, kIsRagged>,
    PanelTile<T, 3, kIsRagged>, PanelTile<T, 4, kIsRagged>,
    PanelTile<T, 5, kIsRagged>, PanelTile<T, 6, kIsRagged>};

// Any number of rows against one panel.
template <typename T>
HWY_NOINLINE void MultiplyPanel(const Product<T>& p, Upcoming upcoming) {
  const auto* tiles =
      p.columns == kWidth<T> ? kPanelTiles<T, false> : kPanelTiles<T, true>;
  int64_t tiles_left = (p.rows + kTileRows - 1) / kTileRows;
  // The fetches are spread evenly, so that the arithmetic hides them.
  const char* ahead = static_cast<const char*>(
      upcoming.bytes > 0 ? upcoming.start : static_cast<const void*>(p.b));
  const int64_t steps = HWY_MAX(tiles_left * p.depth, 1);
  const int64_t pace = HWY_MIN((upcoming.bytes + steps - 1) / steps, 64);
  Product<T> rest = p;
  for (int64_t rows_left = p.rows; rows_left > 0; --tiles_left) {
    // The last tiles share their rows evenly, as one of under four rows has
    // too few sums to hide their latency.
    const int64_t rows = tiles_left > 2    ? kTileRows
                         : tiles_left == 2 ? (rows_left + 1) / 2
                                           : rows_left;
    tiles[rows - 1](rest, ahead, pace);
    ahead += pace * p.depth;
    rows_left -= rows;
    rest.a += rows * rest.a_stride;
    rest.c += rows * rest.c_stride;
    if (rest.start != nullptr) rest.start += rows * rest.start_stride;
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
        const bool ends_sweep = j + kWidth<T> >= p.columns;
        const int64_t next_k = ends_sweep ? k + part.depth : k;
        MultiplyPanel(part, {ends_sweep ? p.b + next_k * kWidth<T>
                                        : part.b + p.panel_stride,
                             HWY_MIN(kBlockDepth<T>, p.depth - next_k) *
                                 kWidth<T> * int64_t{sizeof(T)}});
      } else {
        alignas(64) T panel[kBlockDepth<T> * kWidth<T>];
        PackPanel<T, kLayout>(p, k, j, part, panel);
        part.b = panel;
        MultiplyPanel(part, {});
      }
    }
  }
}

template <typename T>
MultiplyFunction<T> SelectForOneChain(Layout layout, const Product<T>& p) {
  if (layout == Layout::kDots) return MultiplyDots<T>;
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

// The most elements of a long product that are summed at once. It is about what
// ProductTiling leaves in a tile of that depth.
template <typename T>
constexpr int64_t kLongTileSize = (16 << 10) / sizeof(T);

// Adds up the chains of one tile in f64.
template <typename T>
HWY_NOINLINE void SumChains(Layout layout, const Product<T>& p) {
  const int64_t size = p.rows * p.columns;
  const bool is_by_columns =
      layout == Layout::kColumns || layout == Layout::kDots;
  HWY_ALIGN T sums[kLongTileSize<T>];
  HWY_ALIGN double totals[kLongTileSize<T>];
  std::fill_n(totals, size, 0);
  Product<T> chain = p;
  chain.c = sums;
  chain.c_stride = p.columns;
  for (int64_t k = 0; k < p.depth; k += kLongestChain) {
    chain.a = p.a + k;
    chain.b = p.b + (is_by_columns ? k : k * p.b_stride);
    chain.depth = HWY_MIN(kLongestChain, p.depth - k);
    SelectForOneChain(layout, chain)(chain);
    chain.start = nullptr;
    for (int64_t i = 0; i < size; ++i) totals[i] += sums[i];
  }
  for (int64_t i = 0; i < p.rows; ++i) {
    std::copy_n(totals + i * p.columns, p.columns, p.c + i * p.c_stride);
  }
}

template <typename T, Layout kLayout>
void MultiplyLong(const Product<T>& p) {
  constexpr bool kIsByColumns =
      kLayout == Layout::kColumns || kLayout == Layout::kDots;
  const int64_t rows = HWY_MIN(p.rows, kLongTileSize<T> / kWidth<T>);
  const int64_t columns = kLongTileSize<T> / rows / kWidth<T> * kWidth<T>;
  for (int64_t i = 0; i < p.rows; i += rows) {
    for (int64_t j = 0; j < p.columns; j += columns) {
      Product<T> tile = p;
      tile.rows = HWY_MIN(rows, p.rows - i);
      tile.columns = HWY_MIN(columns, p.columns - j);
      tile.a += i * p.a_stride;
      tile.b += kIsByColumns ? j * p.b_stride : j / kWidth<T> * p.panel_stride;
      tile.c += i * p.c_stride + j;
      if (tile.start != nullptr) tile.start += i * p.start_stride + j;
      SumChains(kLayout, tile);
    }
  }
}

template <typename T>
MultiplyFunction<T> Select(Layout layout, const Product<T>& p) {
  if (p.depth <= kLongestChain) return SelectForOneChain(layout, p);
  // In the order of Layout.
  constexpr MultiplyFunction<T> kLong[] = {
      MultiplyLong<T, Layout::kRows>, MultiplyLong<T, Layout::kColumns>,
      MultiplyLong<T, Layout::kPanels>, MultiplyLong<T, Layout::kDots>};
  return kLong[static_cast<int>(layout)];
}

template <typename T>
constexpr GemmKernels<T> kKernels = {kWidth<T>, Select<T>, SelectInRuns<T>,
                                     MultiplyPanel<T>, Transpose<T>};

}  // namespace
}  // namespace gemm

const GemmKernels<float>* FloatGemmKernels() { return &gemm::kKernels<float>; }
const GemmKernels<double>* DoubleGemmKernels() {
  return &gemm::kKernels<double>;
}

}  // namespace mlrt::internal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mlrt::internal::simd {

HWY_EXPORT(FloatGemmKernels);
HWY_EXPORT(DoubleGemmKernels);

template <>
const GemmKernels<float>& GetGemmKernels() {
  return *HWY_DYNAMIC_DISPATCH(FloatGemmKernels)();
}

template <>
const GemmKernels<double>& GetGemmKernels() {
  return *HWY_DYNAMIC_DISPATCH(DoubleGemmKernels)();
}

}  // namespace mlrt::internal::simd
#endif
