// What `matmul` and the convolutions share: loops for each element type, packed
// weights, and the cutting of a product into tiles for threads.

#ifndef MLRT_KERNELS_MATMUL_GEMM_H_
#define MLRT_KERNELS_MATMUL_GEMM_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/simd/gemm.h"
#include "runtime/op/kernel.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// Calls `visit(T{})` with the type that products of `dtype` are computed in:
// float, double, or the unsigned integer of 32 or 64 bits, which wraps around.
template <typename Visitor>
decltype(auto) VisitProductType(DType dtype, Visitor&& visit) {
  if (IsFloat(dtype)) return VisitFloat(dtype, visit);
  return SizeOf(dtype) == 4 ? visit(uint32_t{}) : visit(uint64_t{});
}

template <typename T>
const simd::GemmKernels<T>& GemmKernelsFor();

// Rough nanoseconds on one thread.
double ProductNanos(int64_t rows, int64_t depth, int64_t columns, DType dtype);

// Where the elements of a batch of right-hand matrices lie in a tensor. The
// depth is two axes, as a convolution sums over taps and then channels.
struct WeightAxes {
  struct Axis {
    int64_t size = 1;
    int64_t stride = 0;
  };
  Axis matrices;
  Axis outer_depth;
  Axis inner_depth;
  Axis columns;
};

// Right-hand matrices in simd::Layout::kPanels. A panel width of 1 makes that
// kColumns, and a width of all columns makes it kRows.
struct PackedWeights : PackedConstant {
  static absl::StatusOr<PackedWeights> From(const Value& weights,
                                            const WeightAxes& axes,
                                            int64_t panel_width,
                                            MemoryBudget* budget);
  // The same as the result of OpDef::pack.
  static absl::StatusOr<std::shared_ptr<const PackedConstant>> Shared(
      const Value& weights, const WeightAxes& axes, int64_t panel_width);

  Value panels;  // [matrices, panels, depth, panel width]
};

// A piece of one product of a batch.
struct ProductTile {
  int64_t matrix;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

// The part of `product` that a tile covers. It starts at the edge of a panel.
template <typename T>
simd::Product<T> PartOf(simd::Product<T> product, simd::Layout layout,
                        int64_t panel_width, const ProductTile& tile) {
  const bool is_by_columns =
      layout == simd::Layout::kColumns || layout == simd::Layout::kDots;
  product.rows = tile.rows;
  product.columns = tile.columns;
  product.a += tile.first_row * product.a_stride;
  if (tile.first_column != 0) {
    product.b += is_by_columns
                     ? tile.first_column * product.b_stride
                     : tile.first_column / panel_width * product.panel_stride;
  }
  product.c += tile.first_row * product.c_stride + tile.first_column;
  if (product.start != nullptr) {
    product.start += tile.first_row * product.start_stride + tile.first_column;
  }
  return product;
}

// Cuts a batch of products into tasks that are worth handing to a thread, and
// short enough for a run to stop between them.
class ProductTiling {
 public:
  // A block of this many rows stays in the L2 cache while panels pass over it.
  static constexpr int64_t kMostRows = 32 * simd::kTileRows;
  static constexpr double kLongestTaskNanos = 400'000;

  // None but `depth` may be 0. Columns are cut at multiples of `panel_width`.
  struct Problem {
    DType dtype;
    int64_t matrices = 1;
    int64_t rows;
    int64_t depth;
    int64_t columns;
    int64_t panel_width;
    int64_t most_rows = kMostRows;
    // Down to this many, rows are cut before columns are.
    int64_t ample_rows = kMostRows;
    int64_t ample_columns = 1;  // No more cuts than tiles this wide need.
  };
  explicit ProductTiling(const Problem& problem);

  bool is_one_tile() const { return tiles_ == 1; }
  // One caller at a time: the order of the tiles depends on the last call.
  absl::Status ForEachTile(
      KernelHost& host, absl::FunctionRef<void(const ProductTile&)> run) const;

 private:
  absl::Status RunToAndFro(KernelHost& host,
                           absl::FunctionRef<void(int64_t)> run_task) const;

  int64_t rows_;
  int64_t columns_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t tiles_;
  int64_t tiles_per_task_;
  // The tasks that the caller itself ran last time, or 0 if those ran backward.
  mutable int64_t callers_tasks_ = 0;
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_MATMUL_GEMM_H_
