#ifndef MLRT_KERNELS_FUSED_DATAFLOW_H_
#define MLRT_KERNELS_FUSED_DATAFLOW_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/op/rule_context.h"

namespace mlrt::internal {

// Applies the shape rule of each op of the body, shows `visit` the outcome, and
// gives the type of each of the body's values.
using BodyTypes = absl::InlinedVector<Type, 24>;
absl::Status InferBody(
    const RuleContext& fused, BodyTypes& types,
    absl::FunctionRef<void(const Body::Node&, const RuleContext&)> visit);

// The tensors that a body reads and computes, for given static shapes. A set of
// them is a word with a bit for each.
struct Dataflow {
  struct Tensor {
    bool is_input() const { return num_operands == 0; }
    bool Is(Rearrangement::Kind kind) const {
      return rearrangement && rearrangement->kind == kind;
    }
    bool is_reduction() const {
      return rearrangement && rearrangement->is_reduction();
    }
    int64_t bytes() const {
      return shape.num_elements() * static_cast<int64_t>(SizeOf(dtype));
    }

    DType dtype;
    Shape shape;
    uint64_t sources = 0;            // What it depends on, itself included.
    const void* constant = nullptr;  // Of an input that is no operand.
    uint8_t num_operands = 0;
    uint8_t operands[3] = {};
    ScalarForm form = ScalarForm::kNone;
    std::optional<Rearrangement> rearrangement;
    ElementLoop loop;  // Without a rearrangement.
  };

  // What some of the tensors take.
  struct Size {
    int64_t bytes = 0;  // Of those that need room of their own.
    int64_t largest_input = 0;
    double nanos = 0;
  };

  // Nothing if an op does not fuse, if a tensor is empty or of a shape that
  // depends on data, or if there are more than kMostFusedTensors.
  static std::optional<Dataflow> Of(const RuleContext& fused);

  int num_tensors() const { return static_cast<int>(tensors.size()); }
  int num_results() const { return static_cast<int>(results.size()); }
  const Tensor& result(int i) const { return tensors[results[i]]; }
  // The tensors that a set of results needs.
  uint64_t NeededBy(uint64_t some_results) const;
  Size SizeOfSome(uint64_t some_tensors) const;

  int num_operands = 0;  // They are the first tensors.
  std::vector<Tensor> tensors;
  absl::InlinedVector<uint8_t, 8> results;
};

constexpr uint64_t Bit(int index) { return uint64_t{1} << index; }
constexpr bool Has(uint64_t set, int index) { return (set >> index & 1) != 0; }

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_FUSED_DATAFLOW_H_
