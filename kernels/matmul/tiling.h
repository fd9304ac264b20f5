// The cutting of a product into tiles for threads.

#ifndef MLRT_KERNELS_MATMUL_TILING_H_
#define MLRT_KERNELS_MATMUL_TILING_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/simd/gemm.h"
#include "runtime/base/thread_slot.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

// A piece of one product of a batch.
struct ProductTile {
  int64_t matrix;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

// The operands' parts that a tile covers. It starts at the edge of a panel.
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
  return product;
}

// Cuts a batch of products into tasks that are worth handing to a thread, and
// short enough for a run to stop between them.
class ProductTiling {
 public:
  // A block of this many rows stays in the L2 cache while panels pass over it.
  static constexpr int64_t kMostRows = 32 * simd::kTileRows;
  // An epilogue takes a tile of up to this size at once.
  static constexpr int64_t kFewestFinishedBytes = 16 << 10;
  static constexpr double kLongestTaskNanos = 400'000;

  // No size may be 0. Columns are cut at multiples of `panel_width`.
  struct Problem {
    double nanos;  // For each matrix.
    int64_t matrices = 1;
    int64_t rows;
    int64_t columns;
    int64_t panel_width;
    int64_t most_rows = kMostRows;
    // Down to this many, rows are cut before columns are.
    int64_t ample_rows = kMostRows;
    int64_t ample_columns = 1;  // No more cuts than tiles this wide need.
  };
  explicit ProductTiling(const Problem& problem)
      : problem_(problem), cut_(problem, kUsualThreads) {}

  bool is_one_tile() const { return cut_.tiles == 1; }
  // For the threads of the last call, or at first for two.
  bool cuts_columns() const { return cut_.columns < problem_.columns; }
  // One caller at a time: the order of the tiles depends on the last call.
  absl::Status ForEachTile(
      KernelHost& host, absl::FunctionRef<void(const ProductTile&)> run) const;

  // Where the products go.
  struct Target {
    void* result;  // Unless there is an epilogue.
    const Epilogue* epilogue;
    int64_t element_bytes;
    // For the groups of a convolution. Otherwise each is below the last.
    bool has_matrices_side_by_side = false;
    int64_t scratch_bytes_per_row = 0;
  };
  struct Memory {
    void* c;  // The tile's first element.
    int64_t c_stride;
    std::byte* scratch;
  };
  // The same, with the memory that `run` needs.
  template <typename Function>
  absl::Status Compute(const KernelCall& call, const Target& target,
                       const Function& run) const {
    CutFor(call.host());
    const int64_t size = target.element_bytes;
    if (!cut_.is_in_strips || target.scratch_bytes_per_row > 0 ||
        (target.epilogue != nullptr &&
         cut_.rows * cut_.columns * size > kFewestFinishedBytes))
      return ComputeWithScratch(call, target, run);
    return ForEachStrip(
        call.host(), [run, result = static_cast<std::byte*>(target.result),
                      epilogue = target.epilogue, size,
                      stride = problem_.columns](const ProductTile& tile) {
          if (epilogue == nullptr)
            return run(tile,
                       {result + tile.first_column * size, stride, nullptr});
          alignas(kAlignment) std::byte c[kFewestFinishedBytes];
          run(tile, {c, tile.columns, nullptr});
          epilogue->Finish({0, tile.rows, tile.first_column, tile.columns}, c);
        });
  }

 private:
  // The first cut is for this many, and serves fewer too.
  static constexpr int kUsualThreads = 2;

  struct Cut {
    Cut(const Problem& problem, int threads);

    int threads;
    int64_t rows;  // These two are a tile's.
    int64_t columns;
    int64_t tiles = 1;
    int64_t tiles_per_task = 1;
    int64_t tasks = 1;
    bool is_in_strips = false;  // Each task is some whole columns.
  };

  void CutFor(const KernelHost& host) const {
    if (cut_.tiles == 1) return;
    const int threads = std::max(host.NumThreads(), kUsualThreads);
    if (threads != cut_.threads) [[unlikely]]
      cut_ = Cut(problem_, threads);
  }
  absl::Status ComputeWithScratch(
      const KernelCall& call, const Target& target,
      absl::FunctionRef<void(const ProductTile&, const Memory&)> run) const;

  // The shortest products come here. Each cache line that a helper reads from
  // the caller's stack shows, so these copy `run` into one small closure.
  template <typename Function>
  absl::Status ForEachStrip(KernelHost& host, const Function& run) const {
    return RunToAndFro(
        host, [run, rows = problem_.rows, columns = problem_.columns,
               width = cut_.columns](int64_t i) {
          run({0, 0, rows, i * width, std::min(width, columns - i * width)});
        });
  }

  // Weights a little larger than the L2 cache evict each other if every call
  // reads them in the same order. So every other call, each thread retraces its
  // tasks. With 512 KiB of cache and 0.5 to 1 MiB of weights, that saves 7 to
  // 20%.
  template <typename Function>
  absl::Status RunToAndFro(KernelHost& host, const Function& run_task) const {
    // The last call may have been cut for another number of threads.
    const int64_t turn = std::min(callers_tasks_, cut_.tasks);
    callers_tasks_ = 0;
    return host.ParallelFor(
        cut_.tasks, [this, run_task, turn, last = cut_.tasks - 1,
                     caller = ThisThreadSlot()](int64_t i) {
          if (turn > 0) {
            i = i < turn ? turn - 1 - i : last - (i - turn);
          } else if (ThisThreadSlot() == caller) {
            // Slots are a hint, so another thread may count too.
            const std::atomic_ref count(callers_tasks_);
            count.store(count.load(std::memory_order_relaxed) + 1,
                        std::memory_order_relaxed);
          }
          run_task(i);
        });
  }

  Problem problem_;
  mutable Cut cut_;
  // The tasks that the caller itself ran last time, or 0 if those ran backward.
  // It stays off the cache lines that helpers read.
  [[maybe_unused]] char before_[kAlignment];
  mutable int64_t callers_tasks_ = 0;
  [[maybe_unused]] char after_[kAlignment];
};

// Where a kernel from Bind() puts its result.
ProductTiling::Target ResultOf(const KernelCall& call, DType dtype);

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_MATMUL_TILING_H_
