// The sizes of the matrix product's blocks, and the copies that lay them out.

// Highway includes this once for each target.
#if defined(MLRT_KERNELS_SIMD_GEMM_BLOCKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef MLRT_KERNELS_SIMD_GEMM_BLOCKS_INL_H_
#undef MLRT_KERNELS_SIMD_GEMM_BLOCKS_INL_H_
#else
#define MLRT_KERNELS_SIMD_GEMM_BLOCKS_INL_H_
#endif

#include <cstdint>
#include <cstring>

#include "hwy/highway.h"
#include "kernels/simd/gemm.h"

// An array of vectors stays in registers only if its loops are unrolled.
#define MLRT_UNROLLED _Pragma("GCC unroll 8")

HWY_BEFORE_NAMESPACE();
namespace mlrt::internal::simd::HWY_NAMESPACE::gemm {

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

}  // namespace mlrt::internal::simd::HWY_NAMESPACE::gemm
HWY_AFTER_NAMESPACE();

#endif
