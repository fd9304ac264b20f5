// Tree ensembles, as a loop that takes every sample one level down every tree.

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "compiler/compose/checks.h"
#include "compiler/onnx/loops.h"
#include "compiler/onnx/node.h"
#include "compiler/onnx/scores.h"

namespace mlrt::internal::onnx {
namespace {

// How a feature can compare with a threshold.
enum Outcome { kLess, kEqual, kGreater, kMissing, kNumOutcomes };

struct Test {
  std::string_view mode;
  std::array<bool, kNumOutcomes> passes;
};

constexpr Test kTests[] = {
    {"BRANCH_LEQ", {true, true, false, false}},
    {"BRANCH_LT", {true, false, false, false}},
    {"BRANCH_GTE", {false, true, true, false}},
    {"BRANCH_GT", {false, false, true, false}},
    {"BRANCH_EQ", {false, true, false, false}},
    {"BRANCH_NEQ", {true, false, true, true}},
};

// The nodes of all the trees, numbered in the order of the model's lists.
struct Forest {
  absl::StatusOr<int64_t> Find(int64_t tree, int64_t id) const {
    const auto found = numbers.find({tree, id});
    if (found == numbers.end())
      return Invalid("tree ", tree, " has no node ", id);
    return found->second;
  }

  std::map<std::pair<int64_t, int64_t>, int64_t> numbers;
  Ints roots;
  Ints features;
  Ints next;  // For each node and outcome. A leaf leads to itself.
  int64_t depth = 0;
};

// The most steps from a root to a leaf.
absl::StatusOr<int64_t> DepthOf(const Forest& forest) {
  Ints level = forest.roots;
  for (int64_t depth = 0, visited = 0; visited <= std::ssize(forest.features);
       ++depth) {
    Ints below;
    for (int64_t node : level) {
      const auto next = forest.next.begin() + node * kNumOutcomes;
      const auto [one, other] = std::minmax_element(next, next + kNumOutcomes);
      if (*one != node || *other != node) below.push_back(*one);
      if (*other != *one) below.push_back(*other);
    }
    if (below.empty()) return depth;
    visited += std::ssize(below);
    level = std::move(below);
  }
  return Invalid("its nodes do not form trees");
}

absl::StatusOr<Forest> ReadForest(const Node& node) {
  const Ints trees = node.IntList("nodes_treeids");
  const Ints ids = node.IntList("nodes_nodeids");
  const Ints if_true = node.IntList("nodes_truenodeids");
  const Ints if_false = node.IntList("nodes_falsenodeids");
  const std::vector<std::string> modes = node.StringList("nodes_modes");
  Ints missing_passes = node.IntList("nodes_missing_value_tracks_true");
  if (missing_passes.empty()) missing_passes.resize(trees.size());
  Forest forest = {.features = node.IntList("nodes_featureids")};
  for (size_t size : {ids.size(), if_true.size(), if_false.size(), modes.size(),
                      missing_passes.size(), forest.features.size(),
                      node.FloatList("nodes_values").size()}) {
    if (size != trees.size() || size == 0) {
      return Invalid("its lists of nodes are empty or differ in length");
    }
  }
  for (size_t i = 0; i < trees.size(); ++i) {
    forest.numbers[{trees[i], ids[i]}] = i;
    if (i == 0 || trees[i] != trees[i - 1]) forest.roots.push_back(i);
  }
  for (size_t i = 0; i < trees.size(); ++i) {
    if (modes[i] == "LEAF") {
      forest.features[i] = 0;
      forest.next.insert(forest.next.end(), kNumOutcomes, i);
      continue;
    }
    const Test* test = std::ranges::find(kTests, modes[i], &Test::mode);
    if (test == std::end(kTests))
      return Invalid("there is no mode '", modes[i], "'");
    MLRT_ASSIGN_OR_RETURN(const int64_t yes, forest.Find(trees[i], if_true[i]));
    MLRT_ASSIGN_OR_RETURN(const int64_t no, forest.Find(trees[i], if_false[i]));
    for (bool passes : test->passes) forest.next.push_back(passes ? yes : no);
    if (missing_passes[i] != 0) forest.next.back() = yes;
  }
  MLRT_ASSIGN_OR_RETURN(forest.depth, DepthOf(forest));
  return forest;
}

// The leaf that each sample reaches in each tree: [samples, trees].
Expr FindLeaves(Node& node, const Forest& forest) {
  const auto table = [&](const Ints& values) {
    return node.Constant(Value::OfInts(values));
  };
  const Expr x = Samples(
      node, node.source_dtype(0) == DType::kF64 ? DType::kF64 : DType::kF32);
  const Expr thresholds = Cast(node.Tensor("nodes_values"), x.dtype());
  const Expr samples = Require(
      Dim(x, 0),
      Op("less", {node.Int64(std::ranges::max(forest.features)), Dim(x, 1)}),
      "a tree tests a feature that the input lacks");
  const Expr roots = Op("expand", {table(forest.roots), Vector({samples, 1})});
  const auto descend = [&](Expr, const Exprs& carried) {
    const Expr at = carried[0];
    const Expr feature =
        Op("gather_elements", {x, Gather(table(forest.features), at)},
           {{"axis", 1}});
    const Expr threshold = Gather(thresholds, at);
    Expr outcome = node.Int64(kMissing);
    outcome = Op("where", {Op("less", {feature, threshold}), kLess, outcome});
    outcome = Op("where", {Op("equal", {feature, threshold}), kEqual, outcome});
    outcome =
        Op("where", {Op("greater", {feature, threshold}), kGreater, outcome});
    return LoopResults{
        .carried = {Gather(table(forest.next), at * kNumOutcomes + outcome)}};
  };
  return EmitLoop(node, {.count = node.Int64(forest.depth), .carried = {roots}},
                  descend)
      .carried[0];
}

// The sums of the leaves' weights: [samples, width]. The weights are in the
// attributes that start with `prefix`, each for one of `columns`.
absl::StatusOr<Expr> SumLeaves(Node& node, const std::string& prefix,
                               const Ints& columns, int64_t width) {
  MLRT_ASSIGN_OR_RETURN(const Forest forest, ReadForest(node));
  const Ints trees = node.IntList(prefix + "treeids");
  const Ints ids = node.IntList(prefix + "nodeids");
  const Expr weights = node.Tensor(prefix + "weights");
  if (!weights || ids.size() != trees.size() ||
      columns.size() != trees.size()) {
    return Invalid("its lists of weights are missing or differ in length");
  }
  Ints places;
  for (size_t i = 0; i < trees.size(); ++i) {
    MLRT_ASSIGN_OR_RETURN(const int64_t leaf, forest.Find(trees[i], ids[i]));
    if (columns[i] < 0 || columns[i] >= width) {
      return Invalid("a weight is for score ", columns[i], " of ", width);
    }
    places.insert(places.end(), {leaf, columns[i]});
  }
  const Expr zeros = Op(
      "expand", {ZeroLike(weights), Ints{std::ssize(forest.features), width}});
  const Expr table =
      Op("scatter_nd",
         {zeros, Reshape(node.Constant(Value::OfInts(places)), Ints{-1, 2}),
          weights},
         {{"reduction", "add"}});
  const bool averages = node.String("aggregate_function", "SUM") == "AVERAGE";
  // In f32, the order of the trees would round equal votes to different sums.
  const Expr votes = Cast(Gather(table, FindLeaves(node, forest)), DType::kF64);
  const Expr sums =
      Cast(Op(averages ? "reduce_mean" : "reduce_sum", {votes, Ints{1}}),
           DType::kF32);
  const Expr base = node.Tensor("base_values");
  return base && base.known_dim(0) != 0 ? sums + base : sums;
}

void LowerTreeRegressor(Node& node) {
  const absl::StatusOr<Expr> sums = SumLeaves(
      node, "target_", node.IntList("target_ids"), node.Int("n_targets"));
  if (!sums.ok()) return node.Fail(sums.status().message());
  node.Return(*sums);
}

void LowerTreeClassifier(Node& node) {
  const Ints labels = node.IntList("classlabels_int64s");
  Ints classes = node.IntList("class_ids");
  // With two classes, the weights may all be for one score: the second class's
  // probability if none is negative and nothing transforms it, else its margin.
  const bool has_one_score =
      labels.size() == 2 && !classes.empty() &&
      std::ranges::count(classes, classes[0]) == std::ssize(classes);
  const std::string transform = node.String("post_transform", "NONE");
  if (has_one_score) {
    if (node.FloatList("base_values").size() > 1 || transform == "SOFTMAX") {
      return node.Refuse(
          "one score for two classes, with SOFTMAX or two base values,");
    }
    std::ranges::fill(classes, 0);
  }
  absl::StatusOr<Expr> scores = SumLeaves(
      node, "class_", classes, has_one_score ? 1 : std::ssize(labels));
  if (!scores.ok()) return node.Fail(scores.status().message());
  if (has_one_score) {
    const bool is_probability =
        transform == "NONE" &&
        std::ranges::all_of(node.FloatList("class_weights"),
                            [](float weight) { return weight >= 0; });
    scores = Concat({(is_probability ? 1 : 0) - *scores, *scores}, 1);
  }
  ReturnClasses(node, node.Constant(Value::OfInts(labels)), *scores);
}

#define MLRT_TREE_ATTRIBUTES                                                 \
  "base_values nodes_falsenodeids nodes_featureids nodes_hitrates "          \
  "nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids " \
  "nodes_truenodeids nodes_values "

constexpr Lowering kLowerings[] = {
    {"ai.onnx.ml.TreeEnsembleClassifier", 1, LowerTreeClassifier,
     MLRT_TREE_ATTRIBUTES
     "class_ids class_nodeids class_treeids class_weights "
     "classlabels_int64s post_transform=NONE|LOGISTIC|SOFTMAX"},
    {"ai.onnx.ml.TreeEnsembleRegressor", 1, LowerTreeRegressor,
     MLRT_TREE_ATTRIBUTES
     "aggregate_function=SUM|AVERAGE n_targets post_transform=NONE "
     "target_ids target_nodeids target_treeids target_weights"},
};

#undef MLRT_TREE_ATTRIBUTES

}  // namespace

absl::Span<const Lowering> TreeLowerings() { return kLowerings; }

}  // namespace mlrt::internal::onnx
