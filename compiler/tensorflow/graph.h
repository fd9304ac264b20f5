// A graph or a function's body, pruned to what its results reach.

#ifndef MLRT_COMPILER_TENSORFLOW_GRAPH_H_
#define MLRT_COMPILER_TENSORFLOW_GRAPH_H_

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace mlrt::internal::tensorflow {

class FunctionDef;
class GraphDef;
class NodeDef;

using Library = std::map<std::string_view, const FunctionDef*>;

// One output of a node.
struct Edge {
  friend auto operator<=>(const Edge&, const Edge&) = default;

  int node = 0;
  int output = 0;
};

struct GraphNode {
  bool is_identity() const { return op == "Identity" && !inputs.empty(); }

  const NodeDef* def = nullptr;  // Null for an argument.
  std::string_view name;
  // A "Ref" in front is dropped from the ops of V1 control flow.
  std::string_view op;
  std::vector<Edge> inputs;
  std::vector<int> controls;  // Nodes that must run first.
  // Whether something waits for it to have run, and not just for its outputs.
  bool is_awaited = false;
};

struct Graph {
  int num_arguments = 0;  // They are the first nodes.
  std::vector<GraphNode> nodes;
  std::vector<Edge> results;
};

// Splits "name:1" or "name".
std::pair<std::string_view, int> SplitTensorName(std::string_view tensor);

// The graphs point into the protos. The feeds become arguments. A fetch that
// begins with "^" is a node to run, and gives no result.
absl::StatusOr<Graph> PruneGraph(const GraphDef& graph, const Library& library,
                                 const std::vector<std::string>& feeds,
                                 const std::vector<std::string>& fetches);
absl::StatusOr<Graph> PruneFunction(const FunctionDef& function,
                                    const Library& library);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_GRAPH_H_
