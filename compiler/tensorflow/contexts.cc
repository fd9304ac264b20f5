#include "compiler/tensorflow/contexts.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "compiler/tensorflow/protos.h"
#include "compiler/tensorflow/tensorflow.pb.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal::tensorflow {
namespace {

constexpr int kMostBranches = 1024;

bool IsBackEdge(const Graph& graph, const GraphNode& node, Edge edge) {
  return node.op == "Merge" && graph.nodes[edge.node].op == "NextIteration";
}

absl::StatusOr<std::vector<int>> SortNodes(const Graph& graph) {
  const int count = static_cast<int>(graph.nodes.size());
  std::vector<std::vector<int>> users(count);
  std::vector<int> waits_for(count);
  std::vector<int> order;
  for (int i = 0; i < count; ++i) {
    std::vector<int> before = graph.nodes[i].controls;
    for (Edge edge : graph.nodes[i].inputs) {
      if (!IsBackEdge(graph, graph.nodes[i], edge)) before.push_back(edge.node);
    }
    for (int node : before) users[node].push_back(i);
    waits_for[i] = static_cast<int>(before.size());
    if (before.empty()) order.push_back(i);
  }
  for (size_t i = 0; i < order.size(); ++i) {
    for (int user : users[order[i]]) {
      if (--waits_for[user] == 0) order.push_back(user);
    }
  }
  for (int i = count - 1; i >= 0; --i) {
    if (waits_for[i] > 0)
      return Invalid("node '", graph.nodes[i].name,
                     "' depends on a cycle that is not a loop");
  }
  return order;
}

class ContextFinder {
 public:
  ContextFinder(const Graph& graph, std::vector<int> order) : graph_(graph) {
    found_.order = std::move(order);
  }

  // A frame lies in the innermost context of all its Enters. Finding a deeper
  // one than was assumed takes another sweep.
  absl::StatusOr<Contexts> Run() && {
    found_.all.emplace_back();
    found_.of_node.resize(graph_.nodes.size());
    found_.roles.resize(graph_.nodes.size());
    found_.behind_identity.resize(graph_.nodes.size());
    sources_.resize(graph_.nodes.size());
    for (int sweep = 0; sweep < kMaxRegionDepth; ++sweep) {
      status_ = absl::OkStatus();
      frame_moved_ = false;
      for (int node : found_.order) Visit(node);
      if (!frame_moved_) break;
    }
    for (Edge result : graph_.results) {
      if (const int context = ContextOf(result);
          context != Contexts::kOutermost) {
        Fail(result.node, context,
             "cannot be an output, as it does not run exactly once");
      }
    }
    for (int node : found_.order) CheckBackEdges(node);
    MLRT_RETURN_IF_ERROR(status_);
    if (frame_moved_) return Invalid("frames nest too deeply");
    return std::move(found_);
  }

 private:
  int FrameAround(int context) const {
    while (!found_.all[context].is_frame())
      context = found_.all[context].parent;
    return context;
  }

  void Fail(int node, int context, std::string_view problem) {
    const int frame = FrameAround(context);
    const absl::Status error =
        Invalid("node '", graph_.nodes[node].name, "' ", problem);
    status_.Update(
        frame == Contexts::kOutermost
            ? error
            : WithContext(error, "frame '", found_.all[frame].frame, "'"));
  }

  int Child(int node, Context child) {
    child.depth = found_.all[child.parent].depth + 1;
    if (child.depth > kMaxRegionDepth) {
      Fail(node, child.parent, "is nested too deeply");
      return child.parent;
    }
    const auto [entry, is_new] =
        children_.try_emplace({child.parent, child.frame, child.selector,
                               child.branch, child.num_branches},
                              found_.all.size());
    if (is_new) found_.all.push_back(std::move(child));
    return entry->second;
  }

  // Where a value comes from before it is passed on, unchanged, into this
  // context.
  Edge SourceOf(Edge edge) const { return sources_[edge.node].value_or(edge); }

  int ContextOf(Edge edge) {
    const int context = found_.of_node[edge.node];
    if (found_.roles[edge.node] != Role::kSwitch) return context;
    const GraphNode& node = graph_.nodes[edge.node];
    const int64_t count =
        node.op == "Switch" ? 2 : AttrOf(*node.def, "num_outs").i();
    if (count > kMostBranches) {
      Fail(edge.node, context,
           absl::StrCat("has more branches than the limit of ", kMostBranches));
      return context;
    }
    if (edge.output >= count) {
      Fail(edge.node, context, "has no such output");
      return context;
    }
    return Child(edge.node, {.parent = context,
                             .num_branches = static_cast<int>(count),
                             .branch = edge.output,
                             .selector = SourceOf(node.inputs[1])});
  }

  int Innermost(int node, int a, int b) {
    if (found_.all[a].depth < found_.all[b].depth) std::swap(a, b);
    if (found_.AtDepth(a, found_.all[b].depth) != b)
      Fail(node, a,
           "has inputs from two frames or branches that never run together");
    return a;
  }

  Role RoleOf(int index) {
    const GraphNode& node = graph_.nodes[index];
    static constexpr std::tuple<std::string_view, Role, size_t> kRoles[] = {
        {"Enter", Role::kEnter, 1},
        {"Exit", Role::kExit, 1},
        {"LoopCond", Role::kLoopCond, 1},
        {"NextIteration", Role::kNextIteration, 1},
        {"Switch", Role::kSwitch, 2},
        {"_SwitchN", Role::kSwitch, 2}};
    for (const auto& [op, role, num_inputs] : kRoles) {
      if (node.op != op) continue;
      if (node.inputs.size() != num_inputs) {
        Fail(index, Contexts::kOutermost, "has the wrong number of inputs");
        return Role::kPlain;
      }
      // With one branch there is nothing to choose.
      if (op == "_SwitchN" && AttrOf(*node.def, "num_outs").i() == 1)
        return Role::kPlain;
      const bool ends_loop =
          role == Role::kSwitch &&
          graph_.nodes[found_.SkipIdentities(node.inputs[1]).node].op ==
              "LoopCond";
      return ends_loop ? Role::kLoopSwitch : role;
    }
    if (node.op != "Merge" || node.inputs.size() < 2) return Role::kPlain;
    const bool is_loop = std::ranges::any_of(
        node.inputs, [&](Edge edge) { return IsBackEdge(graph_, node, edge); });
    return is_loop ? Role::kLoopMerge : Role::kMerge;
  }

  void Visit(int index) {
    const GraphNode& node = graph_.nodes[index];
    const Role role = found_.roles[index] = RoleOf(index);
    if (node.is_identity())
      found_.behind_identity[index] = found_.SkipIdentities(node.inputs[0]);
    if (node.is_identity() || role == Role::kSwitch || role == Role::kEnter)
      sources_[index] = SourceOf(node.inputs[0]);
    if (role == Role::kMerge) return VisitMerge(index);
    std::vector<int> inputs;
    for (Edge edge : node.inputs) {
      if (!IsBackEdge(graph_, node, edge)) inputs.push_back(ContextOf(edge));
    }
    for (int control : node.controls) inputs.push_back(found_.of_node[control]);
    int context = Contexts::kOutermost;
    // A trigger runs whichever branches were taken.
    for (int input : inputs)
      context =
          Innermost(index, context,
                    node.op == "ControlTrigger" ? FrameAround(input) : input);
    if (role == Role::kEnter) {
      context = EnterFrame(index, context);
    } else if (role != Role::kPlain && role != Role::kSwitch) {
      if (context == Contexts::kOutermost || !found_.all[context].is_frame()) {
        Fail(index, context, "is not directly in a loop's frame");
      } else if (role == Role::kExit) {
        context = found_.all[context].parent;
      }
    }
    found_.of_node[index] = context;
  }

  int EnterFrame(int index, int context) {
    const std::string& name =
        AttrOf(*graph_.nodes[index].def, "frame_name").s();
    // A frame's name is unique only within the frame around it.
    const auto [entry, is_new] =
        parents_.try_emplace({FrameAround(context), name}, context);
    const int parent = Innermost(index, entry->second, context);
    frame_moved_ |= std::exchange(entry->second, parent) != parent;
    return Child(index, {.parent = parent, .frame = name});
  }

  void VisitMerge(int index) {
    const GraphNode& node = graph_.nodes[index];
    const Context first = found_.all[ContextOf(node.inputs[0])];
    std::vector<bool> is_joined(first.num_branches);
    found_.of_node[index] = std::max(first.parent, 0);
    for (Edge edge : node.inputs) {
      const int context = ContextOf(edge);
      const Context& input = found_.all[context];
      if (input.num_branches != std::ssize(node.inputs) ||
          !input.IsBranchBeside(first) || is_joined[input.branch]) {
        return Fail(index, context,
                    "does not merge one value from each branch of a Switch");
      }
      is_joined[input.branch] = true;
    }
    for (int control : node.controls) {
      const int context = found_.AtDepth(found_.of_node[control], first.depth);
      const Context& awaited = found_.all[context];
      if (!awaited.IsBranchBeside(first) &&
          found_.AtDepth(first.parent, awaited.depth) != context)
        Fail(index, context, "waits for a node in another loop or branch");
    }
  }

  void CheckBackEdges(int index) {
    const GraphNode& node = graph_.nodes[index];
    const int context = found_.of_node[index];
    for (Edge edge : node.inputs) {
      const Role from = found_.roles[edge.node];
      if (found_.roles[index] == Role::kLoopMerge) {
        if (node.inputs.size() != 2 || found_.of_node[edge.node] != context ||
            (from != Role::kEnter && from != Role::kNextIteration)) {
          Fail(index, context,
               "does not merge an Enter and a NextIteration of its frame");
        }
      } else if (from == Role::kNextIteration) {
        Fail(index, context, "reads a NextIteration, but is no Merge");
      } else if (from == Role::kEnter &&
                 !AttrOf(*graph_.nodes[edge.node].def, "is_constant").b()) {
        Fail(index, found_.of_node[edge.node],
             "reads an Enter that is not constant, but is no Merge with a "
             "NextIteration");
      }
    }
  }

  const Graph& graph_;
  Contexts found_;
  std::vector<std::optional<Edge>> sources_;
  std::map<std::tuple<int, std::string, Edge, int, int>, int> children_;
  std::map<std::pair<int, std::string>, int> parents_;
  bool frame_moved_ = false;
  absl::Status status_;
};

}  // namespace

int Contexts::AtDepth(int context, int depth) const {
  while (all[context].depth > depth) context = all[context].parent;
  return context;
}

absl::StatusOr<Contexts> FindContexts(const Graph& graph) {
  MLRT_ASSIGN_OR_RETURN(std::vector<int> order, SortNodes(graph));
  return ContextFinder(graph, std::move(order)).Run();
}

}  // namespace mlrt::internal::tensorflow
