#include "kernels/matmul/shared_pass.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "absl/hash/hash.h"
#include "kernels/common/work_ranges.h"
#include "kernels/matmul/matrices.h"

namespace mlrt::internal {
namespace {

// Fewer weights take under a hand-over's time to read, even from memory.
constexpr int64_t kFewestWeights = 96 << 10;
// Fewer columns make too few tiles, and too long a pass.
constexpr int64_t kDeepest = 1 << 16;
// The results of a tile stay in the L1 cache until their guests have them.
constexpr int64_t kTileBytes = 16 << 10;
constexpr int64_t kFewestWeightsOfTask = 16 << 10;
// A task starts with nothing fetched ahead, and ends with an epilogue for each
// guest. So a thread gets several only if they are this long.
constexpr double kShortestSpareTaskNanos = 8'000;
constexpr int64_t kMostTasksPerThread = 8;

}  // namespace

class SharedPass::Call final : public Guest {
 public:
  Call(const SharedPass& product, const KernelCall& call,
       const ProductRows& rows, Multiply multiply)
      : Guest({product.record_, rows.others}, product.size_),
        product_(product),
        call_(call),
        target_(ResultOf(call, product.result_)),
        rows_(rows),
        multiply_(multiply) {}

  absl::Status ComputeAlone() override {
    return product_.ComputeAlone(call_, rows_.data, multiply_);
  }

  bool Lead(const Pass& pass) override {
    int64_t rows = 0;
    for (const Guest* guest : pass.guests) rows += guest->size.rows;
    const int64_t bytes = rows * rows_.row_bytes;
    auto* const joined = static_cast<std::byte*>(AllocateBlock(bytes, nullptr));
    if (joined == nullptr) return false;
    std::byte* to = joined;
    for (const Guest* guest : pass.guests) {
      to = std::copy_n(static_cast<const Call*>(guest)->rows_.data,
                       guest->size.rows * rows_.row_bytes, to);
    }

    const int64_t width = size.panel_width;
    const int64_t panels = CeilDiv(pass.columns, width);
    const double nanos = size.nanos * static_cast<double>(pass.columns) /
                         static_cast<double>(size.columns);
    const int64_t tasks_per_thread = std::clamp<int64_t>(
        static_cast<int64_t>(nanos / kShortestSpareTaskNanos) / pass.threads, 1,
        kMostTasksPerThread);
    const int64_t task_columns =
        width * std::max(CeilDiv(panels, tasks_per_thread * pass.threads),
                         CeilDiv(kFewestWeightsOfTask, size.depth * width));
    const int64_t tile_columns =
        kTileBytes / (rows * width * target_.element_bytes) * width;
    pass.run(CeilDiv(pass.columns, task_columns), [&](int64_t task) {
      const int64_t end = std::min((task + 1) * task_columns, pass.columns);
      for (int64_t j = task * task_columns; j < end; j += tile_columns) {
        Serve(pass.guests, joined,
              {0, 0, rows, pass.first_column + j,
               std::min(tile_columns, end - j)});
      }
    });
    FreeBlock(joined, bytes, nullptr);
    return true;
  }

 private:
  void Serve(absl::Span<Guest* const> guests, const std::byte* joined,
             const ProductTile& tile) const {
    // A panel is two vectors wide.
    static_assert((kAmpleRows + kMostRows) * 2 * kAlignment <= kTileBytes);
    alignas(kAlignment) std::byte results[kTileBytes];
    multiply_(joined, tile, {results, tile.columns, nullptr});
    const std::byte* from = results;
    for (const Guest* guest : guests) {
      static_cast<const Call*>(guest)->Take(tile, from);
      from += guest->size.rows * tile.columns * target_.element_bytes;
    }
  }

  void Take(const ProductTile& tile, const std::byte* from) const {
    if (target_.epilogue != nullptr) {
      return target_.epilogue->Finish(
          {0, size.rows, tile.first_column, tile.columns}, from);
    }
    const int64_t element = target_.element_bytes;
    for (int64_t i = 0; i < size.rows; ++i) {
      std::memcpy(static_cast<std::byte*>(target_.result) +
                      (i * size.columns + tile.first_column) * element,
                  from + i * tile.columns * element, tile.columns * element);
    }
  }

  const SharedPass& product_;
  const KernelCall& call_;
  const ProductTiling::Target target_;
  const ProductRows& rows_;
  const Multiply multiply_;
};

SharedPass::SharedPass(const PackedWeights* weights, int64_t matrices,
                       const Guest::Size& size, DType result,
                       int64_t ample_columns)
    : weights_(matrices == 1 ? weights : nullptr),
      size_(size),
      result_(result),
      tiling_(TileMatrices(size.nanos, matrices, size.rows, size.columns,
                           size.panel_width, ample_columns)) {
  if (weights_ != nullptr && size.rows <= Guest::kMostRows &&
      size.depth <= kDeepest && size.depth * size.columns >= kFewestWeights)
    record_ = weights->record();
}

absl::Status SharedPass::ComputeInSimulation(const KernelCall& call,
                                             const std::byte* rows,
                                             Multiply multiply) const {
  const auto scan = [&](const std::byte* from, const ProductTile& tile,
                        const ProductTiling::Memory& memory) {
    const std::byte* const first = weights_->PanelAt(0, tile.first_column);
    const int64_t panels = CeilDiv(tile.columns, weights_->form().width);
    SharingModel::Current()->Scan(
        {first, first + panels * weights_->panel_bytes()},
        absl::HashOf(weights_, tile.rows, tile.columns),
        [&] { multiply(from, tile, memory); });
  };
  return ComputeAlone(call, rows, scan);
}

std::optional<absl::Status> SharedPass::Meet(const KernelCall& call,
                                             const ProductRows& rows,
                                             Multiply multiply) const {
  Call guest(*this, call, rows, multiply);
  return call.host().Meet(guest);
}

}  // namespace mlrt::internal
