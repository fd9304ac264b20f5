// The vector loops of the matrix product.

#ifndef MLRT_KERNELS_SIMD_GEMM_H_
#define MLRT_KERNELS_SIMD_GEMM_H_

#include <cstdint>

namespace mlrt::internal::simd {

// Where the right-hand matrix keeps its element (k, j), and how to sum.
//
// The first three give the same bits: an element of the result is one chain of
// multiply-adds in the order of k, however the product is cut into tiles. Past
// kLongestChain terms, or in runs, it is a sum of such chains.
enum class Layout : uint8_t {
  kRows,     // At b[k * b_stride + j].
  kColumns,  // At b[j * b_stride + k].
  // At b[j / w * panel_stride + k * w + j % w], where w is the panel width and
  // `b_stride` equals it. The last panel is filled up with zeros.
  kPanels,
  // As kColumns, with a chain in each vector lane and a sum of the lanes.
  kDots,
};

// c = start + a @ b, where `a` is rows x depth and `b` is depth x columns.
template <typename T>
struct Product {
  const T* a = nullptr;
  const T* b = nullptr;
  T* c = nullptr;
  const T* start = nullptr;  // Null for zeros. It may be `c`.
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t a_stride = 0;  // In elements, from one row to the next.
  int64_t b_stride = 0;
  int64_t panel_stride = 0;  // The panel width, for kRows.
  int64_t c_stride = 0;
  int64_t start_stride = 0;
};

template <typename T>
using MultiplyFunction = void (*)(const Product<T>&);

// A running sum rounds more off each term as it grows: in f32, up to a part in
// 8,000 after this many. So a longer sum is made of chains of this length.
inline constexpr int64_t kLongestChain = 4096;

// A row times a matrix of one panel has two chains at most, and would spend its
// time waiting for them. So up to this depth, it may be summed in *runs*: up to
// four short chains from zero, which are added in their order.
inline constexpr int64_t kDeepestInRuns = 64;
constexpr int64_t RunLength(int64_t depth) {
  return depth <= 8 ? 2 : (depth + 3) / 4;
}

// The tallest tile that fits the registers. Multiples of it run fastest.
inline constexpr int kTileRows = 6;
// A single row takes this many panels at once, to keep enough sums in flight.
inline constexpr int kTilePanels = 4;

// Memory to fetch into the cache while a product runs.
struct Upcoming {
  const void* start = nullptr;
  int64_t bytes = 0;
};

template <typename T>
struct GemmKernels {
  int64_t panel_width;
  // The function for products of this layout and size. It suits up to a few
  // hundred rows, and needs at least one row and one column.
  MultiplyFunction<T> (*select)(Layout layout, const Product<T>& product);
  // The same for sums in runs, of any layout but kDots, and with no `start`.
  MultiplyFunction<T> (*select_in_runs)(Layout layout,
                                        const Product<T>& product);
  // For kPanels, with no more columns than one panel and one chain of terms.
  void (*multiply_panel)(const Product<T>& product, Upcoming upcoming);
  // to[j * to_stride + i] = from[i * from_stride + j].
  void (*transpose)(const T* from, int64_t from_stride, int64_t rows,
                    int64_t columns, T* to, int64_t to_stride);
};

// For the best target that the processor has. T is float or double.
template <typename T>
const GemmKernels<T>& GetGemmKernels();

}  // namespace mlrt::internal::simd

#endif  // MLRT_KERNELS_SIMD_GEMM_H_
