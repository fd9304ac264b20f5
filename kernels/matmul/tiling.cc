#include "kernels/matmul/tiling.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/common/tile_scratch.h"
#include "kernels/common/work_ranges.h"

namespace mlrt::internal {
namespace {

// The size of the pieces when `count` is cut into about `pieces`.
int64_t PieceSize(int64_t count, int64_t pieces, int64_t multiple) {
  // In two steps, as `pieces * multiple` can overflow.
  return std::min(count, CeilDiv(CeilDiv(count, pieces), multiple) * multiple);
}

// Where an element takes few terms, the epilogue's share of the time is large,
// and its input should be in the L1 cache. Otherwise many rows should share
// each pass over the weights.
int64_t FinishedBytes(const ProductTiling::Problem& problem) {
  const double nanos_per_element =
      problem.nanos / static_cast<double>(problem.rows * problem.columns);
  return static_cast<int64_t>(
      std::clamp<double>(nanos_per_element * (32 << 10),
                         ProductTiling::kFewestFinishedBytes, 256 << 10));
}

}  // namespace

ProductTiling::Cut::Cut(const Problem& problem, int threads)
    : threads(threads), rows(problem.rows), columns(problem.columns) {
  // Splitting a product of few rows pays sooner: little data changes cores, and
  // each core keeps its share of the weights in its cache.
  const bool has_few_rows = problem.rows <= 2;
  const double shortest_task_nanos = has_few_rows ? 500 : 5'000;
  const double shortest_split_nanos = has_few_rows ? 2'400 : 10'000;
  // With fewer, threads would wait long for the one that ends last.
  constexpr double kTasksPerThread = 8;

  const double matrix_nanos = problem.nanos;
  const double nanos = matrix_nanos * static_cast<double>(problem.matrices);
  const double task_nanos = std::clamp(nanos / (kTasksPerThread * threads),
                                       shortest_task_nanos, kLongestTaskNanos);
  if (problem.matrices == 1 && problem.rows <= problem.most_rows &&
      nanos < shortest_split_nanos) {
    return;
  }

  // Rows are cut as the caches need, then columns, then rows again.
  const auto pieces = std::max<int64_t>(
      1, static_cast<int64_t>(std::min(matrix_nanos / task_nanos, 1e15)));
  const int64_t fewest_row_pieces =
      std::max(CeilDiv(problem.rows, problem.most_rows),
               std::min(pieces, problem.rows / problem.ample_rows));
  columns =
      PieceSize(problem.columns,
                std::min(CeilDiv(pieces, fewest_row_pieces),
                         CeilDiv(problem.columns, problem.ample_columns)),
                problem.panel_width * (has_few_rows ? simd::kTilePanels : 1));
  const int64_t column_pieces = CeilDiv(problem.columns, columns);
  rows = PieceSize(problem.rows,
                   std::max(fewest_row_pieces, pieces / column_pieces),
                   simd::kTileRows);
  const int64_t tiles_per_matrix = CeilDiv(problem.rows, rows) * column_pieces;
  tiles = problem.matrices * tiles_per_matrix;
  tiles_per_task = std::max<int64_t>(
      1, static_cast<int64_t>(task_nanos * static_cast<double>(tiles) / nanos));
  tasks = CeilDiv(tiles, tiles_per_task);
  is_in_strips = tasks > 1 && tasks == column_pieces && tiles == tasks;
}

absl::Status ProductTiling::ForEachTile(
    KernelHost& host, absl::FunctionRef<void(const ProductTile&)> run) const {
  if (cut_.tiles == 1) {
    run({0, 0, problem_.rows, 0, problem_.columns});
    return absl::OkStatus();
  }
  CutFor(host);
  if (cut_.is_in_strips) return ForEachStrip(host, run);
  const int64_t column_pieces = CeilDiv(problem_.columns, cut_.columns);
  const int64_t row_pieces = CeilDiv(problem_.rows, cut_.rows);
  const auto run_task = [&](int64_t task) {
    const int64_t first = task * cut_.tiles_per_task;
    int64_t matrix = first / column_pieces / row_pieces;
    int64_t row = first / column_pieces % row_pieces * cut_.rows;
    int64_t column = first % column_pieces * cut_.columns;
    for (int64_t left = std::min(cut_.tiles_per_task, cut_.tiles - first);
         left > 0; --left) {
      run({matrix, row, std::min(cut_.rows, problem_.rows - row), column,
           std::min(cut_.columns, problem_.columns - column)});
      column += cut_.columns;
      if (column < problem_.columns) continue;
      column = 0;
      row += cut_.rows;
      if (row < problem_.rows) continue;
      row = 0;
      ++matrix;
    }
  };
  if (cut_.tasks == 1) {
    run_task(0);
    return absl::OkStatus();
  }
  return RunToAndFro(host, run_task);
}

absl::Status ProductTiling::ComputeWithScratch(
    const KernelCall& call, const Target& target,
    absl::FunctionRef<void(const ProductTile&, const Memory&)> run) const {
  const bool is_wide = target.has_matrices_side_by_side;
  const auto place_of = [&](const ProductTile& tile) -> Epilogue::Tile {
    return {tile.first_row + (is_wide ? 0 : tile.matrix * problem_.rows),
            tile.rows,
            tile.first_column + (is_wide ? tile.matrix * problem_.columns : 0),
            tile.columns};
  };
  TileScratch scratch(call);
  const auto write = [&](const ProductTile& tile) {
    const Epilogue::Tile place = place_of(tile);
    const int64_t stride =
        is_wide ? problem_.matrices * problem_.columns : problem_.columns;
    std::byte* const c =
        static_cast<std::byte*>(target.result) +
        (place.first_row * stride + place.first_column) * target.element_bytes;
    scratch.With(tile.rows * target.scratch_bytes_per_row,
                 [&](std::byte* bytes) { run(tile, {c, stride, bytes}); });
  };
  if (target.epilogue == nullptr)
    return scratch.Join(ForEachTile(call.host(), write));
  const int64_t finished_bytes = FinishedBytes(problem_);
  const auto finish = [&](ProductTile tile) {
    const int64_t row_bytes = tile.columns * target.element_bytes;
    const int64_t end = tile.first_row + tile.rows;
    const int64_t rows =
        PieceSize(tile.rows, CeilDiv(tile.rows * row_bytes, finished_bytes),
                  2 * simd::kTileRows);
    const int64_t c_bytes = Aligned(rows * row_bytes);
    scratch.With(c_bytes + rows * target.scratch_bytes_per_row,
                 [&](std::byte* c) {
                   for (; tile.first_row < end; tile.first_row += rows) {
                     tile.rows = std::min(rows, end - tile.first_row);
                     run(tile, {c, tile.columns, c + c_bytes});
                     target.epilogue->Finish(place_of(tile), c);
                   }
                 });
  };
  return scratch.Join(ForEachTile(call.host(), finish));
}

ProductTiling::Target ResultOf(const KernelCall& call, DType dtype) {
  return {.result = call.epilogue() == nullptr ? call.out() : nullptr,
          .epilogue = call.epilogue(),
          .element_bytes = static_cast<int64_t>(SizeOf(dtype))};
}

}  // namespace mlrt::internal
