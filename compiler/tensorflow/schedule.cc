#include "compiler/tensorflow/schedule.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "compiler/tensorflow/contexts.h"
#include "compiler/tensorflow/protos.h"
#include "compiler/tensorflow/tensorflow.pb.h"
#include "runtime/base/status.h"

namespace mlrt::internal::tensorflow {
namespace {

using Nodes = std::vector<int>;

// What both the test and the body of a loop need is scheduled twice, so nested
// loops can double that at each level.
constexpr int kMostCopies = 64;

// The nodes of one context, in groups that each become a step: a node of the
// context itself, or a connected part of the contexts within it, along with the
// Exits and Merges that lead out. Two choices on one predicate thus stay apart.
struct Groups {
  int Find(int node) {
    while (leaders[node] != node) node = leaders[node] = leaders[leaders[node]];
    return node;
  }

  std::map<int, int> leaders;
  std::map<int, Nodes> members;  // By leader.
};

class Scheduler {
 public:
  Scheduler(const Graph& graph, Contexts contexts)
      : graph_(graph),
        contexts_(std::move(contexts)),
        copies_(graph.nodes.size()) {}

  absl::StatusOr<Block> Run() {
    Nodes nodes = contexts_.order;
    std::erase_if(nodes, [&](int node) { return node < graph_.num_arguments; });
    Groups groups = Group(Contexts::kOutermost, nodes);
    return Order(Contexts::kOutermost, groups, nodes);
  }

 private:
  Role role(int node) const { return contexts_.roles[node]; }
  int context_of(int node) const { return contexts_.of_node[node]; }

  Nodes Predecessors(int node) const {
    Nodes before = graph_.nodes[node].controls;
    for (Edge edge : graph_.nodes[node].inputs) before.push_back(edge.node);
    return before;
  }

  Groups Group(int context, const Nodes& nodes) const {
    Groups groups;
    for (int node : nodes) groups.leaders[node] = node;
    for (int node : nodes) {
      if (context_of(node) == context && role(node) != Role::kExit &&
          role(node) != Role::kMerge)
        continue;
      for (int before : Predecessors(node)) {
        if (groups.leaders.contains(before) && context_of(before) != context) {
          const int leader = groups.Find(before);
          groups.leaders[groups.Find(node)] = leader;
        }
      }
    }
    for (int node : nodes) groups.members[groups.Find(node)].push_back(node);
    return groups;
  }

  // The groups that a group waits for. In a loop's own context, its Merges and
  // its condition are given.
  Nodes Needs(int context, Groups& groups, int leader) const {
    Nodes needs;
    for (int node : groups.members[leader]) {
      const bool is_own = context_of(node) == context;
      if (is_own && role(node) == Role::kLoopMerge) continue;
      for (int before : is_own&& role(node) == Role::kLoopSwitch
                            ? Nodes{graph_.nodes[node].inputs[0].node}
                            : Predecessors(node)) {
        if (!groups.leaders.contains(before)) continue;
        const bool leads_out = context_of(before) == context;
        if (groups.Find(before) != leader || leads_out)
          needs.push_back(groups.Find(before));
      }
    }
    return needs;
  }

  bool UpdatesReference(const Nodes& group) const {
    constexpr std::string_view kUpdates[] = {"Assign",     "AssignAdd",
                                             "AssignSub",  "ScatterAdd",
                                             "ScatterSub", "ScatterUpdate"};
    return std::ranges::any_of(group, [&](int node) {
      return std::ranges::count(kUpdates, graph_.nodes[node].op) > 0;
    });
  }

  // The steps that `roots` need, each after those that it needs. An update of a
  // reference shows in every alias of it, and so comes after the steps that do
  // not wait for one, which TensorFlow starts at once.
  absl::StatusOr<Block> Order(int context, Groups& groups, const Nodes& roots) {
    Nodes order;
    std::map<int, int> updates_before;  // On the longest path, itself included.
    std::map<int, bool> is_done;
    std::vector<std::pair<int, bool>>
        stack;  // A group, and whether its needs are met.
    for (auto root = roots.rbegin(); root != roots.rend(); ++root)
      stack.emplace_back(groups.Find(*root), false);
    while (!stack.empty()) {
      const auto [leader, is_ready] = stack.back();
      stack.pop_back();
      if (is_ready) {
        is_done[leader] = true;
        int most = 0;
        for (int need : Needs(context, groups, leader))
          most = std::max(most, updates_before[need]);
        updates_before[leader] =
            most + (UpdatesReference(groups.members[leader]) ? 1 : 0);
        order.push_back(leader);
      } else if (is_done.emplace(leader, false).second) {
        stack.emplace_back(leader, true);
        for (int need : Needs(context, groups, leader))
          stack.emplace_back(need, false);
      } else if (!is_done[leader]) {
        return Invalid("the loop or branch with node '",
                       graph_.nodes[leader].name, "' needs its own result");
      }
    }
    std::ranges::stable_sort(
        order, {}, [&](int leader) { return updates_before[leader]; });
    Block block;
    for (int leader : order)
      MLRT_RETURN_IF_ERROR(AddStep(context, groups.members[leader], block));
    return block;
  }

  absl::Status AddStep(int context, const Nodes& group, Block& block) {
    const int first = group[0];

    const int inner =
        contexts_.AtDepth(context_of(first), contexts_.all[context].depth + 1);
    if (inner == context && role(first) != Role::kMerge) {
      if (++copies_[first] > kMostCopies) {
        return Invalid("node '", graph_.nodes[first].name,
                       "' is needed by the tests and bodies of too many loops: "
                       "the limit is ",
                       kMostCopies, " copies of a node");
      }
      if (role(first) != Role::kLoopMerge &&
          role(first) != Role::kNextIteration)
        block.emplace_back(first);
    } else if (inner != context && contexts_.all[inner].is_frame()) {
      absl::StatusOr<Loop> loop = MakeLoop(inner, group);
      MLRT_RETURN_IF_ERROR(WithContext(loop.status(), "frame '",
                                       contexts_.all[inner].frame, "'"));
      block.emplace_back(*std::move(loop));
    } else {
      MLRT_ASSIGN_OR_RETURN(Choice choice, MakeChoice(context, group));
      block.emplace_back(std::move(choice));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Loop> MakeLoop(int frame, const Nodes& group) {
    Loop loop = {.name = contexts_.all[frame].frame};
    Nodes inside;
    Nodes conditions;
    Nodes nexts;
    std::map<int, int> slots;  // By Merge.
    for (int index : group) {
      const GraphNode& node = graph_.nodes[index];
      if (context_of(index) == contexts_.all[frame].parent) {
        MLRT_ASSIGN_OR_RETURN(const int merge, MergeBefore(index));
        if (!slots.contains(merge))
          return Invalid("node '", node.name,
                         "' does not give a value that the loop carries");
        loop.carried[slots[merge]].exits.push_back(index);
        continue;
      }
      inside.push_back(index);
      if (context_of(index) != frame) continue;
      if (role(index) == Role::kLoopCond) conditions.push_back(index);
      if (role(index) == Role::kNextIteration) nexts.push_back(index);
      if (role(index) == Role::kEnter)
        loop.parallel_iterations = AttrOf(*node.def, "parallel_iterations").i();
      if (role(index) != Role::kLoopMerge) continue;
      const int entering = role(node.inputs[0].node) == Role::kEnter ? 0 : 1;
      slots[index] = static_cast<int>(loop.carried.size());
      loop.carried.push_back(
          {.merge = index,
           .initial = graph_.nodes[node.inputs[entering].node].inputs[0],
           .next = graph_.nodes[node.inputs[1 - entering].node].inputs[0]});
    }
    if (conditions.size() != 1)
      return Invalid("it has ", conditions.size(),
                     " LoopCond nodes, and must have one");
    loop.condition = {conditions[0], 0};
    Groups groups = Group(frame, inside);
    MLRT_ASSIGN_OR_RETURN(loop.test, Order(frame, groups, conditions));
    MLRT_ASSIGN_OR_RETURN(loop.body, Order(frame, groups, nexts));
    return loop;
  }

  absl::StatusOr<int> MergeBefore(int exit) const {
    const Edge edge = contexts_.SkipIdentities(graph_.nodes[exit].inputs[0]);
    if (role(exit) != Role::kExit || role(edge.node) != Role::kLoopSwitch ||
        edge.output != 0) {
      return Invalid("node '", graph_.nodes[exit].name,
                     "' leaves it other than by the false side of a Switch on "
                     "its LoopCond");
    }
    return contexts_.SkipIdentities(graph_.nodes[edge.node].inputs[0]).node;
  }

  absl::Status JoinsStrangers(int node) const {
    return Invalid("node '", graph_.nodes[node].name,
                   "' joins the branches of different Switches");
  }

  absl::StatusOr<Choice> MakeChoice(int context, const Nodes& group) {
    const int depth = contexts_.all[context].depth + 1;
    Choice choice;
    std::map<int, Nodes> branches;  // By context.
    for (int index : group) {
      const std::vector<Edge>& inputs = graph_.nodes[index].inputs;
      for (Edge edge : inputs) {
        if (role(edge.node) != Role::kSwitch ||
            context_of(edge.node) != context)
          continue;
        const GraphNode& split = graph_.nodes[edge.node];
        choice.selector = split.inputs[1];
        choice.is_indexed = split.op != "Switch";
        choice.branches.resize(
            choice.is_indexed ? AttrOf(*split.def, "num_outs").i() : 2);
      }
      if (context_of(index) != context) {
        branches[contexts_.AtDepth(context_of(index), depth)].push_back(index);
        continue;
      }
      if (role(index) != Role::kMerge) return JoinsStrangers(index);
      Choice::Result& result =
          choice.results.emplace_back(index, std::vector<int>(inputs.size()));
      for (int i = 0; i < std::ssize(inputs); ++i) {
        const int from = context_of(inputs[i].node);
        result.inputs[from == context ? inputs[i].output
                                      : contexts_.all[from].branch] = i;
      }
    }
    const auto fits = [&](const Choice::Result& result) {
      return result.inputs.size() == choice.branches.size();
    };
    for (const auto& [inner, nodes] : branches) {
      const Context& branch = contexts_.all[inner];
      if (!branch.IsBranchBeside(contexts_.all[branches.begin()->first]) ||
          branch.num_branches != std::ssize(choice.branches) ||
          !std::ranges::all_of(choice.results, fits)) {
        return JoinsStrangers(nodes[0]);
      }
      Groups groups = Group(inner, nodes);
      MLRT_ASSIGN_OR_RETURN(choice.branches[branch.branch],
                            Order(inner, groups, nodes));
    }
    return choice;
  }

  const Graph& graph_;
  const Contexts contexts_;
  std::vector<int> copies_;  // By node.
};

}  // namespace

absl::StatusOr<Block> Schedule(const Graph& graph) {
  MLRT_ASSIGN_OR_RETURN(Contexts contexts, FindContexts(graph));
  return Scheduler(graph, std::move(contexts)).Run();
}

}  // namespace mlrt::internal::tensorflow
