#ifndef MLRT_KERNELS_FUSED_FLAT_PLAN_H_
#define MLRT_KERNELS_FUSED_FLAT_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "kernels/fused/dataflow.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

// A dataflow as calls of bound loops at fixed offsets. It checks no shape and
// allocates nothing, and a reshape costs it nothing.
class FlatPlan {
 public:
  // Where tensors start: each input at its own index, then the results, then
  // one place for the plan's own use.
  using Bases = std::byte * [2 * kMostFusedTensors + 1];
  static constexpr int kFirstResult = kMostFusedTensors;

  // Computes a set of results, which must keep within kMostFusedRowBytes.
  FlatPlan(const Dataflow& graph, uint64_t results);

  [[gnu::always_inline]] void FindBases(const KernelCall& call,
                                        std::byte** __restrict bases) const {
    for (int i = 0; i < num_operands_; ++i)
      bases[i] = const_cast<std::byte*>(call.in<std::byte>(i));
    if (constants_ != nullptr) {
      for (const auto& [index, data] : *constants_) bases[index] = data;
    }
    for (int i = 0; i < num_results_; ++i) bases[kFirstResult + i] = call.out<std::byte>(i);
  }

  [[gnu::always_inline]] void Run(Bases& bases) const {
    alignas(kCacheLine) std::byte scratch[kScratchBytes];
    bases[kScratch] = scratch;
    const auto at = [&](Place place) { return bases[place.base] + place.offset; };
    for (const Call& call : calls_) {
      if (call.binary != nullptr) {
        call.binary(at(call.in[0]), at(call.in[1]), at(call.out), call.grid);
      } else if (call.unary != nullptr) {
        call.unary(at(call.in[0]), at(call.out), call.grid.columns);
      } else {
        call.ternary(at(call.in[0]), at(call.in[1]), at(call.in[2]), at(call.out), call.grid);
      }
    }
  }

 private:
  class Builder;

  static constexpr int kScratch = 2 * kMostFusedTensors;
  static constexpr int64_t kCacheLine = 64;
  static constexpr int64_t kScratchBytes = kMostFusedRowBytes + kMostFusedTensors * kCacheLine;

  struct Place {
    uint32_t base = kScratch;
    uint32_t offset = 0;  // In bytes.
  };
  struct Call {
    BinaryLoop binary = nullptr;  // One of the three is set.
    UnaryLoop unary = nullptr;
    TernaryLoop ternary = nullptr;
    Place in[3];
    Place out;
    Grid grid;
  };

  std::vector<Call> calls_;
  // Behind a pointer, so that a plan fits inside its Kernel.
  using Constants = std::vector<std::pair<int, std::byte*>>;
  std::unique_ptr<Constants> constants_;
  int num_operands_;
  int num_results_;
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_FUSED_FLAT_PLAN_H_
