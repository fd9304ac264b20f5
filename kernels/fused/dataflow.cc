#include "kernels/fused/dataflow.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "kernels/common/lines.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

class DataflowBuilder {
 public:
  DataflowBuilder(const RuleContext& fused, Dataflow& graph)
      : body_(fused.body()),
        graph_(graph),
        tensor_of_(body_.values.size(), -1) {
    graph.num_operands = fused.num_operands();
    graph.tensors.reserve(
        std::min<size_t>(body_.values.size(), kMostFusedTensors));
    for (int i = 0; i < fused.num_operands(); ++i)
      Define(i, {.dtype = fused.dtype(i), .shape = fused.shape(i)});
  }

  void Add(const Body::Node& node, const RuleContext& rules) {
    const OpDef& op = *node.op;
    fits_ &= op.may_fail == nullptr || !op.may_fail(rules);
    for (int i = 0; i < rules.num_results(); ++i)
      fits_ &= rules.result(i).shape.num_elements() > 0;
    for (int i = 0; fits_ && i < rules.num_results(); ++i) {
      Dataflow::Tensor tensor = {.dtype = rules.result(i).dtype,
                                 .shape = rules.result(i).shape,
                                 .form = op.scalar_form};
      if (op.element_loop != nullptr) {
        tensor.loop = op.element_loop(rules);
        tensor.num_operands = rules.num_operands();
      } else if (op.rearrangement != nullptr &&
                 rules.shape(0).num_elements() > 0 &&
                 HasConstantSettings(rules)) {
        tensor.rearrangement = op.rearrangement(rules, i);
        tensor.num_operands = tensor.rearrangement ? 1 : 0;
      }
      fits_ &= !tensor.is_input();
      for (int k = 0; k < tensor.num_operands; ++k) {
        tensor.operands[k] = Read(node.operands[k]);
        if (fits_) tensor.sources |= graph_.tensors[tensor.operands[k]].sources;
      }
      Define(node.results[i], tensor);
    }
  }

  bool Finish() {
    fits_ &= std::ssize(body_.results) <= kMostFusedTensors;
    for (int value : body_.results) graph_.results.push_back(Read(value));
    return fits_;
  }

 private:
  static bool HasConstantSettings(const RuleContext& rules) {
    for (int i = 1; i < rules.num_operands(); ++i) {
      if (rules.constant(i) == nullptr) return false;
    }
    return true;
  }

  uint8_t Read(int value) {
    const Value* constant = body_.values[value].constant;
    // Each read has its own, as one may take it by rows and another whole.
    if (constant != nullptr) {
      Define(value, {.dtype = constant->dtype(),
                     .shape = constant->shape(),
                     .constant = constant->data()});
    }
    return tensor_of_[value];
  }

  void Define(int value, const Dataflow::Tensor& tensor) {
    const int index = graph_.num_tensors();
    fits_ &= index < kMostFusedTensors && tensor.shape.num_elements() > 0;
    if (!fits_) return;
    tensor_of_[value] = index;
    graph_.tensors.emplace_back(tensor).sources |= Bit(index);
  }

  const Body& body_;
  Dataflow& graph_;
  absl::InlinedVector<int, 32> tensor_of_;  // By the body's values.
  bool fits_ = true;
};

}  // namespace

absl::Status InferBody(
    const RuleContext& fused, BodyTypes& types,
    absl::FunctionRef<void(const Body::Node&, const RuleContext&)> visit) {
  const Body& body = fused.body();
  types.reserve(body.values.size());
  for (int i = 0; i < std::ssize(body.values); ++i) {
    const auto& [dtype, constant] = body.values[i];
    types.push_back(i < fused.num_operands() ? fused.type(i)
                    : constant != nullptr    ? Type::Of(*constant)
                                             : Type::TensorOf(dtype));
  }
  absl::InlinedVector<OperandInfo, 5> operands;
  for (const Body::Node& node : body.nodes) {
    operands.clear();
    for (int value : node.operands) {
      const Value* constant = body.values[value].constant;
      operands.push_back({types[value], constant, constant != nullptr});
    }
    RuleContext rules(
        *node.op, *node.attributes, operands,
        absl::MakeSpan(&types[node.results[0]], node.results.size()));
    // The results are still unranked, so the rule itself is all that is needed.
    if (absl::Status status = node.op->shapes(rules); !status.ok())
      return node.Blame(status);
    for (int value : node.results) {
      if (!types[value].shape.is_within_limit())
        return node.Blame(TooManyElements(types[value].shape));
    }
    visit(node, rules);
  }
  return absl::OkStatus();
}

std::optional<Dataflow> Dataflow::Of(const RuleContext& fused) {
  std::optional<Dataflow> graph(std::in_place);
  DataflowBuilder builder(fused, *graph);
  BodyTypes types;
  const absl::Status status = InferBody(
      fused, types, [&](const Body::Node& node, const RuleContext& rules) {
        builder.Add(node, rules);
      });
  if (!status.ok() || !builder.Finish()) graph.reset();
  return graph;
}

uint64_t Dataflow::NeededBy(uint64_t some_results) const {
  uint64_t needed = 0;
  for (int i = 0; i < num_results(); ++i) {
    if (Has(some_results, i)) needed |= result(i).sources;
  }
  return needed;
}

Dataflow::Size Dataflow::SizeOfSome(uint64_t some_tensors) const {
  Size size;
  for (int i = 0; i < num_tensors(); ++i) {
    const Dataflow::Tensor& tensor = tensors[i];
    if (!Has(some_tensors, i)) continue;
    if (tensor.is_input()) {
      size.largest_input = std::max(size.largest_input, tensor.bytes());
      continue;
    }
    if (!tensor.Is(Rearrangement::Kind::kReshape)) size.bytes += tensor.bytes();
    size.nanos +=
        tensor.is_reduction()
            ? tensors[tensor.operands[0]].shape.num_elements() * kFoldNanos
        : tensor.rearrangement
            ? tensor.bytes() * kCopyNanosPerByte
            : tensor.shape.num_elements() * tensor.loop.nanos_per_element;
  }
  return size;
}

}  // namespace mlrt::internal
