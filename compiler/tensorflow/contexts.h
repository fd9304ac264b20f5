// Where each node of a graph with V1 control flow runs.
//
// An Enter takes a value into a loop's frame and an Exit takes it out. Each
// output of a Switch is alive in one branch, and a Merge joins the branches
// again. Any other node runs in the innermost context of its inputs.

#ifndef MLRT_COMPILER_TENSORFLOW_CONTEXTS_H_
#define MLRT_COMPILER_TENSORFLOW_CONTEXTS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/tensorflow/graph.h"

namespace mlrt::internal::tensorflow {

struct Context {
  bool is_frame() const { return num_branches == 0; }
  bool IsBranchBeside(const Context& other) const {
    return !is_frame() && parent == other.parent &&
           num_branches == other.num_branches && selector == other.selector;
  }

  int parent = -1;
  int depth = 0;
  std::string frame;  // Its name, if it is a frame.
  int num_branches = 0;
  int branch = 0;
  Edge selector;  // What decides the branch, seen through identities.
};

enum class Role {
  kPlain,
  kEnter,
  kLoopMerge,
  kLoopCond,
  kLoopSwitch,
  kNextIteration,
  kExit,
  kSwitch,
  kMerge,
};

struct Contexts {
  static constexpr int kOutermost = 0;

  // The ancestor of `context` at `depth`, or itself if it is not that deep.
  int AtDepth(int context, int depth) const;
  // Follows `edge` back to something other than an Identity.
  Edge SkipIdentities(Edge edge) const {
    return behind_identity[edge.node].value_or(edge);
  }

  std::vector<Context> all;
  // By node. A Switch, an Exit and a Merge of branches are in the outer
  // context.
  std::vector<int> of_node;
  std::vector<Role> roles;
  std::vector<std::optional<Edge>> behind_identity;
  // Each node follows its inputs, except that a loop's Merge precedes its
  // NextIteration.
  std::vector<int> order;
};

// An error names the frame or the node that is malformed.
absl::StatusOr<Contexts> FindContexts(const Graph& graph);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_CONTEXTS_H_
