// The products with a small right-hand matrix, which are summed in runs.

// Highway includes this once for each target.
#if defined(MLRT_KERNELS_SIMD_GEMM_RUNS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef MLRT_KERNELS_SIMD_GEMM_RUNS_INL_H_
#undef MLRT_KERNELS_SIMD_GEMM_RUNS_INL_H_
#else
#define MLRT_KERNELS_SIMD_GEMM_RUNS_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"
#include "kernels/simd/gemm.h"
#include "kernels/simd/gemm_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mlrt::internal::simd::HWY_NAMESPACE::gemm {

// The rows from `row` on, in as many tiles of kRows as there are. Returns the
// next row.
template <typename T, int kRows, int kVectors, bool kIsPadded>
HWY_INLINE int64_t TilesInRuns(const Product<T>& p, int64_t row) {
  const hn::ScalableTag<T> d;
  const int64_t run = RunLength(p.depth);
  const int64_t in_last_vector = p.columns - (kVectors - 1) * kLanes<T>;
  for (; row + kRows <= p.rows; row += kRows) {
    const T* const a = p.a + row * p.a_stride;
    const auto add_run = [&](int64_t k, Vector<T>(&sums)[kRows][kVectors])
                             HWY_ATTR
        __attribute__((always_inline)) {
          MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
            MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) sums[i][v] =
                hn::Zero(d);
          }
          for (const int64_t end = HWY_MIN(k + run, p.depth); k < end; ++k) {
            Vector<T> weights[kVectors];
            MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
              const T* const from = p.b + k * p.b_stride + v * kLanes<T>;
              weights[v] = kIsPadded || v + 1 < kVectors
                               ? hn::LoadU(d, from)
                               : hn::LoadN(d, from, in_last_vector);
            }
            MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
              const Vector<T> factor = hn::Set(d, a[i * p.a_stride + k]);
              MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
                sums[i][v] = hn::MulAdd(factor, weights[v], sums[i][v]);
              }
            }
          }
        };
    Vector<T> totals[kRows][kVectors];
    add_run(0, totals);
    for (int64_t k = run; k < p.depth; k += run) {
      Vector<T> sums[kRows][kVectors];
      add_run(k, sums);
      MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
        MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
          totals[i][v] = hn::Add(totals[i][v], sums[i][v]);
        }
      }
    }
    MLRT_UNROLLED for (int i = 0; i < kRows; ++i) {
      MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
        T* const to = p.c + (row + i) * p.c_stride + v * kLanes<T>;
        v + 1 < kVectors || in_last_vector == kLanes<T>
            ? hn::StoreU(totals[i][v], d, to)
            : hn::StoreN(totals[i][v], d, to, in_last_vector);
      }
    }
  }
  return row;
}

// With `kIsPadded`, whole vectors can be read from each row of `b`.
template <typename T, int kVectors, bool kIsPadded>
HWY_NOINLINE void MultiplyInRuns(const Product<T>& product) {
  // Each element takes two registers.
  constexpr int kRows = (HWY_MAX_BYTES == 64 ? 8 : 6) / kVectors;
  const Product<T> p = product;  // Stores cannot change a copy.
  const int64_t row = TilesInRuns<T, kRows, kVectors, kIsPadded>(p, 0);
  TilesInRuns<T, 1, kVectors, kIsPadded>(p, row);
}

template <typename T>
MultiplyFunction<T> SelectInRuns(Layout layout, const Product<T>& p);

template <typename T>
void TransposeAndMultiplyInRuns(const Product<T>& p) {
  HWY_ALIGN T panel[kDeepestInRuns * kWidth<T>];
  PackPanel<T, Layout::kColumns>(p, 0, 0, p, panel);
  Product<T> packed = p;
  packed.b = panel;
  packed.b_stride = kWidth<T>;
  SelectInRuns(Layout::kPanels, packed)(packed);
}

template <typename T>
MultiplyFunction<T> SelectInRuns(Layout layout, const Product<T>& p) {
  if (layout == Layout::kColumns) return TransposeAndMultiplyInRuns<T>;
  const bool is_padded =
      layout == Layout::kPanels || p.columns % kLanes<T> == 0;
  if (p.columns <= kLanes<T>)
    return is_padded ? MultiplyInRuns<T, 1, true> : MultiplyInRuns<T, 1, false>;
  return is_padded ? MultiplyInRuns<T, 2, true> : MultiplyInRuns<T, 2, false>;
}

}  // namespace mlrt::internal::simd::HWY_NAMESPACE::gemm
HWY_AFTER_NAMESPACE();

#endif
