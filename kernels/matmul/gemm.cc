#include "kernels/matmul/gemm.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <thread>
#include <type_traits>
#include <utility>

#include "kernels/common/work_ranges.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

using simd::Layout;

constexpr int64_t kIntegerPanelWidth = 16;

// The compiler vectorizes this well enough for the rare products of integers.
template <typename T>
void MultiplyIntegerPanels(const simd::Product<T>& p) {
  for (int64_t j = 0; j < p.columns; j += kIntegerPanelWidth) {
    const T* const panel = p.b + j / kIntegerPanelWidth * p.panel_stride;
    for (int64_t i = 0; i < p.rows; ++i) {
      T sums[kIntegerPanelWidth] = {};
      const int64_t count = std::min(kIntegerPanelWidth, p.columns - j);
      if (p.start != nullptr) {
        std::copy_n(p.start + i * p.start_stride + j, count, sums);
      }
      for (int64_t k = 0; k < p.depth; ++k) {
        const T factor = p.a[i * p.a_stride + k];
        for (int64_t lane = 0; lane < kIntegerPanelWidth; ++lane) {
          sums[lane] += factor * panel[k * kIntegerPanelWidth + lane];
        }
      }
      std::copy_n(sums, count, p.c + i * p.c_stride + j);
    }
  }
}

template <typename T, Layout kLayout>
void MultiplyIntegers(const simd::Product<T>& p) {
  for (int64_t i = 0; i < p.rows; ++i) {
    const T* const a = p.a + i * p.a_stride;
    for (int64_t j = 0; j < p.columns; ++j) {
      T sum = p.start != nullptr ? p.start[i * p.start_stride + j] : 0;
      for (int64_t k = 0; k < p.depth; ++k) {
        sum += a[kLayout == Layout::kDepthwise ? k * p.columns + j : k] *
               p.b[kLayout == Layout::kColumns ? j * p.b_stride + k
                                               : k * p.b_stride + j];
      }
      p.c[i * p.c_stride + j] = sum;
    }
  }
}

template <typename T>
simd::MultiplyFunction<T> SelectForIntegers(Layout layout,
                                            const simd::Product<T>&) {
  switch (layout) {
    case Layout::kPanels:
      return MultiplyIntegerPanels<T>;
    case Layout::kRows:
      return MultiplyIntegers<T, Layout::kRows>;
    case Layout::kDepthwise:
      return MultiplyIntegers<T, Layout::kDepthwise>;
    default:
      return MultiplyIntegers<T, Layout::kColumns>;
  }
}

template <typename T>
void TransposeIntegers(const T* from, int64_t from_stride, int64_t rows,
                       int64_t columns, T* to, int64_t to_stride) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      to[j * to_stride + i] = from[i * from_stride + j];
    }
  }
}

// Fills the panel of `width` columns that starts at `from`, of which `count`
// exist. Returns its end.
template <typename T>
T* FillPanel(const T* from, const WeightAxes& axes, int64_t count,
             int64_t width, T* to) {
  const int64_t filled = std::min(count, width);
  const int64_t stride = axes.columns.stride;
  for (int64_t outer = 0; outer < axes.outer_depth.size; ++outer) {
    for (int64_t inner = 0; inner < axes.inner_depth.size; ++inner) {
      const T* const row = from + outer * axes.outer_depth.stride +
                           inner * axes.inner_depth.stride;
      for (int64_t j = 0; j < filled; ++j) to[j] = row[j * stride];
      std::fill(to + filled, to + width, T{0});
      to += width;
    }
  }
  return to;
}

// Maps fresh pages in one system call, which takes a third less time than a
// fault for each. Where the system refuses, they fault as usual.
void Prefault(void* data, size_t bytes) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, from Linux 5.14.
  constexpr size_t kLeastBytes = 64 << 10;
  if (bytes < kLeastBytes) return;
  const size_t page = getpagesize();
  if (std::align(page, page, data, bytes)) {
    madvise(data, bytes / page * page, kPopulateWrite);
  }
}

// The size of the pieces when `count` is cut into about `pieces`.
int64_t PieceSize(int64_t count, int64_t pieces, int64_t multiple) {
  return std::min(count, CeilDiv(count, pieces * multiple) * multiple);
}

}  // namespace

template <typename T>
const simd::GemmKernels<T>& GemmKernelsFor() {
  if constexpr (std::is_floating_point_v<T>) {
    return simd::GetGemmKernels<T>();
  } else {
    static constexpr simd::GemmKernels<T> kKernels = {
        kIntegerPanelWidth, SelectForIntegers<T>, TransposeIntegers<T>};
    return kKernels;
  }
}
template const simd::GemmKernels<float>& GemmKernelsFor();
template const simd::GemmKernels<double>& GemmKernelsFor();
template const simd::GemmKernels<uint32_t>& GemmKernelsFor();
template const simd::GemmKernels<uint64_t>& GemmKernelsFor();

double ProductNanos(int64_t rows, int64_t depth, int64_t columns, DType dtype) {
  // As bench/matmul.cc measures with AVX2. Under three rows, the time goes into
  // reading the right-hand matrix.
  const double bytes_per_nano = IsFloat(dtype) ? 190 : 12;
  return static_cast<double>(std::max<int64_t>(rows, 3)) *
         static_cast<double>(std::max<int64_t>(depth, 4)) *
         static_cast<double>(columns * SizeOf(dtype)) / bytes_per_nano;
}

absl::StatusOr<PackedWeights> PackedWeights::From(const Value& weights,
                                                  const WeightAxes& axes,
                                                  int64_t panel_width,
                                                  MemoryBudget* budget) {
  const int64_t columns = axes.columns.size;
  PackedWeights packed;
  MLRT_ASSIGN_OR_RETURN(
      packed.panels,
      Value::Allocate(
          weights.dtype(),
          {axes.matrices.size, CeilDiv(columns, panel_width),
           axes.outer_depth.size * axes.inner_depth.size, panel_width},
          budget));
  if (weights.num_elements() == 0) return packed;
  VisitProductType(weights.dtype(), [&]<typename T>(T) {
    T* to = packed.panels.mutable_data<T>();
    // Only loading has no budget. A run mostly reuses memory that is mapped.
    if (budget == nullptr)
      Prefault(to, packed.panels.num_elements() * sizeof(T));
    for (int64_t matrix = 0; matrix < axes.matrices.size; ++matrix) {
      const T* const from = weights.data<T>() + matrix * axes.matrices.stride;
      for (int64_t j = 0; j < columns; j += panel_width) {
        to = FillPanel(from + j * axes.columns.stride, axes, columns - j,
                       panel_width, to);
      }
    }
  });
  return packed;
}

absl::StatusOr<std::shared_ptr<const PackedConstant>> PackedWeights::Shared(
    const Value& weights, const WeightAxes& axes, int64_t panel_width) {
  MLRT_ASSIGN_OR_RETURN(PackedWeights packed,
                        From(weights, axes, panel_width, nullptr));
  return std::make_shared<const PackedWeights>(std::move(packed));
}

ProductTiling::ProductTiling(const Problem& problem)
    : rows_(problem.rows),
      columns_(problem.columns),
      tile_rows_(problem.rows),
      tile_columns_(problem.columns),
      tiles_(1),
      tiles_per_task_(1) {
  // Splitting a product of few rows pays sooner: little data changes cores, and
  // each core keeps its share of the weights in its cache.
  const bool has_few_rows = rows_ <= 2;
  const double shortest_task_nanos = has_few_rows ? 500 : 5'000;
  const double shortest_split_nanos = has_few_rows ? 2'400 : 10'000;
  constexpr double kEnoughTasks = 16;

  const double matrix_nanos =
      ProductNanos(rows_, problem.depth, columns_, problem.dtype);
  const double nanos = matrix_nanos * static_cast<double>(problem.matrices);
  const double task_nanos =
      std::clamp(nanos / kEnoughTasks, shortest_task_nanos, kLongestTaskNanos);
  if (problem.matrices == 1 && rows_ <= problem.most_rows &&
      nanos < shortest_split_nanos) {
    return;
  }

  // Rows are cut as the caches need, then columns, then rows again.
  const auto pieces = std::max<int64_t>(
      1, static_cast<int64_t>(std::min(matrix_nanos / task_nanos, 1e15)));
  const int64_t fewest_row_pieces =
      std::max(CeilDiv(rows_, problem.most_rows),
               std::min(pieces, rows_ / problem.ample_rows));
  tile_columns_ =
      PieceSize(columns_,
                std::min(CeilDiv(pieces, fewest_row_pieces),
                         CeilDiv(columns_, problem.ample_columns)),
                problem.panel_width * (has_few_rows ? simd::kTilePanels : 1));
  const int64_t column_pieces = CeilDiv(columns_, tile_columns_);
  tile_rows_ =
      PieceSize(rows_, std::max(fewest_row_pieces, pieces / column_pieces),
                simd::kTileRows);
  const int64_t tiles_per_matrix = CeilDiv(rows_, tile_rows_) * column_pieces;
  tiles_ = problem.matrices * tiles_per_matrix;
  tiles_per_task_ = std::max<int64_t>(
      1,
      static_cast<int64_t>(task_nanos * static_cast<double>(tiles_) / nanos));
}

absl::Status ProductTiling::ForEachTile(
    KernelHost& host, absl::FunctionRef<void(const ProductTile&)> run) const {
  if (tiles_ == 1) {
    run({0, 0, rows_, 0, columns_});
    return absl::OkStatus();
  }
  const int64_t column_pieces = CeilDiv(columns_, tile_columns_);
  // These tiles are so short that the divisions below would show.
  if (tiles_ == column_pieces && tiles_per_task_ == 1) {
    return RunToAndFro(host, [=, rows = rows_, columns = columns_,
                              width = tile_columns_](int64_t i) {
      run({0, 0, rows, i * width, std::min(width, columns - i * width)});
    });
  }
  const int64_t row_pieces = CeilDiv(rows_, tile_rows_);
  const auto run_task = [&](int64_t task) {
    const int64_t first = task * tiles_per_task_;
    int64_t matrix = first / column_pieces / row_pieces;
    int64_t row = first / column_pieces % row_pieces * tile_rows_;
    int64_t column = first % column_pieces * tile_columns_;
    for (int64_t left = std::min(tiles_per_task_, tiles_ - first); left > 0;
         --left) {
      run({matrix, row, std::min(tile_rows_, rows_ - row), column,
           std::min(tile_columns_, columns_ - column)});
      column += tile_columns_;
      if (column < columns_) continue;
      column = 0;
      row += tile_rows_;
      if (row < rows_) continue;
      row = 0;
      ++matrix;
    }
  };
  if (tiles_ <= tiles_per_task_) {
    run_task(0);
    return absl::OkStatus();
  }
  return RunToAndFro(host, run_task);
}

// Weights a little larger than the L2 cache evict each other if every call
// reads them in the same order. So every other call, each thread retraces its
// tasks. With 512 KiB of cache and 0.5 to 1 MiB of weights, that saves 7 to
// 20%.
absl::Status ProductTiling::RunToAndFro(
    KernelHost& host, absl::FunctionRef<void(int64_t)> run_task) const {
  const int64_t tasks = CeilDiv(tiles_, tiles_per_task_);
  if (const int64_t turn = std::exchange(callers_tasks_, 0); turn > 0) {
    return host.ParallelFor(tasks, [=](int64_t i) {
      run_task(i < turn ? turn - 1 - i : tasks - 1 - (i - turn));
    });
  }
  // Aligned, to keep it off the cache lines that helpers read.
  alignas(kAlignment) int64_t callers_tasks = 0;
  MLRT_RETURN_IF_ERROR(host.ParallelFor(
      tasks, [&, run_task, caller = std::this_thread::get_id()](int64_t i) {
        if (std::this_thread::get_id() == caller) ++callers_tasks;
        run_task(i);
      }));
  callers_tasks_ = callers_tasks;
  return absl::OkStatus();
}

}  // namespace mlrt::internal
