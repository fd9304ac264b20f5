#include "compiler/tensorflow/variables.h"

#include <algorithm>
#include <vector>

#include "compiler/importing/limits.h"
#include "compiler/tensorflow/protos.h"
#include "compiler/tensorflow/tensorflow.pb.h"
#include "runtime/base/status.h"

namespace mlrt::internal::tensorflow {
namespace {

// The node that makes a value, seen through identities and calls.
struct Origin {
  const NodeDef* node = nullptr;
  int output = 0;
  const Graph* graph = nullptr;  // With `index`, while that graph is traced.
  int index = 0;
  bool is_in_control_flow = false;  // It came through a Switch or an Enter.
};

bool IsVariable(const Origin& origin) {
  return origin.node != nullptr &&
         (origin.node->op() == "VarHandleOp" ||
          origin.node->op() == "VariableV2" || origin.node->op() == "Variable");
}

bool PassesOn(const GraphNode& node) {
  return node.is_identity() ||
         (!node.inputs.empty() && (node.op == "Switch" || node.op == "Enter"));
}

// The origins of the values in one call of a graph.
class Origins {
 public:
  Origins(const Graph& graph, const std::vector<Origin>& arguments)
      : graph_(graph), known_(arguments.begin(), arguments.end()) {
    known_.resize(graph.nodes.size());
  }

  Origin Of(Edge edge) {
    std::vector<int> identities;
    while (!known_[edge.node] && PassesOn(graph_.nodes[edge.node])) {
      known_[edge.node] = Origin();  // That of a cycle.
      identities.push_back(edge.node);
      edge = graph_.nodes[edge.node].inputs[0];
    }
    Origin origin = known_[edge.node].value_or(
        Origin{graph_.nodes[edge.node].def, edge.output, &graph_, edge.node});
    for (auto node = identities.rbegin(); node != identities.rend(); ++node) {
      origin.is_in_control_flow |= !graph_.nodes[*node].is_identity();
      known_[*node] = origin;
    }
    return origin;
  }

 private:
  const Graph& graph_;
  std::vector<std::optional<Origin>> known_;  // For arguments and identities.
};

InitialValues::Source SourceOf(const Origin& value) {
  if (value.node == nullptr) return {};
  if (value.node->op() == "Const")
    return {.constant = &AttrOf(*value.node, "value").tensor()};
  const std::vector<Edge>& inputs = value.graph->nodes[value.index].inputs;
  if (value.node->op() != "RestoreV2" || inputs.size() != 3) return {};
  const auto string_from = [&](Edge edge) -> std::optional<std::string_view> {
    const NodeDef* constant = value.graph->nodes[edge.node].def;
    if (constant == nullptr) return std::nullopt;
    const auto& strings = AttrOf(*constant, "value").tensor().string_val();
    // The last value of a constant repeats.
    if (strings.empty()) return "";
    return strings[std::min(value.output, strings.size() - 1)];
  };
  return {.key = string_from(inputs[1]),
          .part = string_from(inputs[2]).value_or("")};
}

class Tracer {
 public:
  Tracer(const Library& library,
         std::map<std::string, InitialValues::Source>& sources)
      : library_(library), sources_(sources) {}

  absl::Status Trace(const Graph& graph, const std::vector<Origin>& arguments,
                     int depth) {
    Origins origins(graph, arguments);
    for (const GraphNode& node : graph.nodes) {
      if (node.def == nullptr || PassesOn(node) ||
          node.op == "ReadVariableOp" || node.op == "VarIsInitializedOp")
        continue;
      if (depth == 0) writer_ = node.name;
      std::vector<Origin> inputs;
      inputs.reserve(node.inputs.size());
      for (Edge edge : node.inputs) inputs.push_back(origins.Of(edge));
      const auto callee =
          library_.find(node.op.ends_with("PartitionedCall")
                            ? AttrOf(*node.def, "f").func().name()
                            : node.op);
      if (callee != library_.end()) {
        MLRT_RETURN_IF_ERROR(TraceCall(*callee->second, inputs, depth));
      } else if ((node.op == "Assign" || node.op == "AssignVariableOp") &&
                 inputs.size() == 2 && IsVariable(inputs[0])) {
        // In a loop or a branch, it may not run.
        Assign(inputs[0], inputs[0].is_in_control_flow ? InitialValues::Source()
                                                       : SourceOf(inputs[1]));
      } else {
        // Any other op that gets a handle, or that updates a reference, may
        // change the variable.
        for (const Origin& input : inputs) {
          if (IsVariable(input) && (input.node->op() == "VarHandleOp" ||
                                    node.op.starts_with("Assign") ||
                                    node.op.starts_with("Scatter"))) {
            Assign(input, {});
          }
        }
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status TraceCall(const FunctionDef& function,
                         const std::vector<Origin>& arguments, int depth) {
    if (depth == kMaxInlineDepth)
      return Invalid("calls nest deeper than the limit of ", kMaxInlineDepth);
    MLRT_RETURN_IF_ERROR(traced_.Add(
        {1 + function.ret_size() + function.control_ret_size(),
         static_cast<int64_t>(function.signature().ByteSizeLong())}));
    for (const NodeDef& node : function.node_def())
      MLRT_RETURN_IF_ERROR(traced_.Add({1, InlinedBytes(node)}));
    MLRT_ASSIGN_OR_RETURN(const Graph body, PruneFunction(function, library_));
    if (body.num_arguments != std::ssize(arguments)) {
      return Invalid("function '", function.signature().name(), "' takes ",
                     body.num_arguments, " argument(s)");
    }
    return Trace(body, arguments, depth + 1);
  }

  // The nodes are not visited in their order, so a second assignment leaves the
  // value to be computed.
  void Assign(const Origin& variable, const InitialValues::Source& source) {
    const auto [entry, is_first] =
        sources_.emplace(VariableName(*variable.node), source);
    if (!is_first)
      entry->second = {.writers = std::move(entry->second.writers)};
    entry->second.writers.push_back(absl::StrCat("^", writer_));
  }

  const Library& library_;
  std::map<std::string, InitialValues::Source>& sources_;
  InlinedSize traced_;
  std::string_view writer_;  // The node of the main graph that is traced.
};

}  // namespace

std::string VariableName(const NodeDef& node) {
  const std::string& shared = AttrOf(node, "shared_name").s();
  const std::string& container = AttrOf(node, "container").s();
  return absl::StrCat(container, container.empty() ? "" : "/",
                      shared.empty() ? node.name() : shared);
}

absl::Status InitialValues::Follow(const GraphDef& graph,
                                   const Library& library,
                                   std::string_view target) {
  MLRT_ASSIGN_OR_RETURN(
      const Graph pruned,
      PruneGraph(graph, library, {},
                 {absl::StrCat("^", SplitTensorName(target).first)}));
  std::map<std::string, Source> assigned;
  MLRT_RETURN_IF_ERROR(WithContext(
      Tracer(library, assigned).Trace(pruned, {}, 0), "node '", target, "'"));
  auto& stage = stages_.emplace_back();
  for (const auto& [variable, source] : assigned) stage[variable] = {source};
  return absl::OkStatus();
}

std::string_view InitialValues::WhyNone() const {
  return prefix_.empty() ? "a variable in a graph that was not frozen (freeze "
                           "it, or export a SavedModel)"
                         : "a variable that nothing gives a value";
}

absl::Status InitialValues::CountBytes(const Shape& shape, DType dtype) {
  const int64_t bytes =
      shape.num_elements() * static_cast<int64_t>(SizeOf(dtype));
  if (bytes > kMostInitialBytes - initial_bytes_) {
    return Invalid(
        "the constants that variables start from are larger "
        "than the limit of ",
        kMostInitialBytes >> 20, " MiB");
  }
  initial_bytes_ += bytes;
  return absl::OkStatus();
}

absl::StatusOr<Value> InitialValues::Of(const std::string& variable,
                                        int num_stages, Compute compute) {
  int stage = num_stages - 1;
  while (stage >= 0 && !stages_[stage].contains(variable)) --stage;
  if (stage < 0) return Value();
  auto& [source, value] = stages_[stage][variable];
  if (!value.is_none()) return value;
  if (source.constant != nullptr) {
    MLRT_ASSIGN_OR_RETURN(const StoredTensor stored,
                          StoredTensor::From(*source.constant));
    MLRT_RETURN_IF_ERROR(CountBytes(stored.shape, stored.given.dtype()));
    MLRT_ASSIGN_OR_RETURN(value, stored.InFull());
  } else if (source.key) {
    if (!checkpoint_) {
      MLRT_ASSIGN_OR_RETURN(checkpoint_, Checkpoint::Open(prefix_));
    }
    MLRT_ASSIGN_OR_RETURN(value, checkpoint_->Read(*source.key, source.part));
  } else {
    MLRT_ASSIGN_OR_RETURN(value, compute(source.writers, stage));
    if (!value.is_none())
      MLRT_RETURN_IF_ERROR(CountBytes(value.shape(), value.dtype()));
  }
  return value;
}

}  // namespace mlrt::internal::tensorflow
