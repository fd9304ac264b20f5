#ifndef MLRT_KERNELS_FLAT_PLAN_H_
#define MLRT_KERNELS_FLAT_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/formula.h"
#include "kernels/row_formula.h"
#include "kernels/simd/elementwise.h"

namespace mlrt::internal {

// A formula's work on some rows, as calls of bound loops at fixed offsets. It
// checks no shape and allocates nothing, and a reshape costs it nothing.
class FlatPlan {
 public:
  // The operands, the results, and then one place for the plan's own use.
  using Bases = std::byte * [Formula::kMaxValues + 1];

  // How many rows keep a plan's values in the first-level cache.
  static int64_t MostRows(const RowFormula& formula);

  // Computes `rows` rows of the results whose bit is set. Those results must
  // have equally many.
  FlatPlan(const RowFormula& formula, uint64_t results, int64_t rows);

  [[gnu::always_inline]] void Run(Bases& bases) const {
    alignas(kCacheLine) std::byte scratch[kScratchBytes];
    bases[scratch_base_] = scratch;
    const auto at = [&](Place place) { return bases[place.base] + place.offset; };
    for (const Call& call : calls_) {
      if (call.binary != nullptr) {
        call.binary(at(call.a), at(call.b), at(call.out), call.grid);
      } else {
        call.unary(at(call.a), at(call.out), call.grid.columns);
      }
    }
  }

 private:
  class Builder;

  static constexpr int64_t kCacheLine = 64;
  static constexpr int64_t kScratchBytes =
      RowFormula::kMostRowBytes + Formula::kMaxValues * kCacheLine;

  struct Place {
    uint32_t base = 0;
    uint32_t offset = 0;  // In bytes.
  };
  struct Call {
    simd::BinaryLoop binary = nullptr;  // One of the two is null.
    simd::UnaryLoop unary = nullptr;
    Place a;
    Place b;
    Place out;
    simd::Grid grid;
  };

  std::vector<Call> calls_;
  uint32_t scratch_base_;
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_FLAT_PLAN_H_
