#ifndef MLRT_KERNELS_MATMUL_SHARED_PASS_H_
#define MLRT_KERNELS_MATMUL_SHARED_PASS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/matmul/packed_weights.h"
#include "kernels/matmul/tiling.h"
#include "runtime/base/sharing.h"
#include "runtime/op/guest.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

// A call's rows, one after another in the form that its loops read. A row's
// results may depend on nothing but its own bytes, the weights and `others`.
struct ProductRows {
  const std::byte* data;
  int64_t row_bytes;
  std::array<uintptr_t, 2> others = {};
};

// The tiles of a product, which may share their pass over the weights.
class SharedPass {
 public:
  // `weights` are null unless they are packed at load. `size` is that of each
  // of the `matrices`.
  SharedPass(const PackedWeights* weights, int64_t matrices,
             const Guest::Size& size, DType result, int64_t ample_columns = 1);

  // As ProductTiling::Compute(), with `multiply(rows, tile, memory)`. Those may
  // be the rows of several calls, and the tile counts from their start.
  template <typename Function>
  absl::Status Compute(const KernelCall& call, const ProductRows& rows,
                       const Function& multiply) const {
    if (record_ != nullptr) {
      if (std::optional<absl::Status> met = Meet(call, rows, multiply))
        return *std::move(met);
    }
    if (SharingModel::Current() != nullptr && weights_ != nullptr) [[unlikely]]
      return ComputeInSimulation(call, rows.data, multiply);
    return ComputeAlone(call, rows.data, multiply);
  }

  bool is_one_tile() const {
    return record_ == nullptr && tiling_.is_one_tile();
  }

 private:
  using Multiply = absl::FunctionRef<void(const std::byte*, const ProductTile&,
                                          const ProductTiling::Memory&)>;
  class Call;

  template <typename Function>
  absl::Status ComputeAlone(const KernelCall& call, const std::byte* rows,
                            const Function& multiply) const {
    return tiling_.Compute(
        call, ResultOf(call, result_),
        [multiply, rows](const ProductTile& tile,
                         const ProductTiling::Memory& memory) {
          multiply(rows, tile, memory);
        });
  }
  absl::Status ComputeInSimulation(const KernelCall& call,
                                   const std::byte* rows,
                                   Multiply multiply) const;
  std::optional<absl::Status> Meet(const KernelCall& call,
                                   const ProductRows& rows,
                                   Multiply multiply) const;

  const PackedWeights* weights_;     // Null unless they are one packed matrix.
  WeightsRecord* record_ = nullptr;  // Null if sharing could not pay.
  Guest::Size size_;
  DType result_;
  ProductTiling tiling_;
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_MATMUL_SHARED_PASS_H_
