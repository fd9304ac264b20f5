#include "compiler/tensorflow/bodies.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "compiler/importing/limits.h"
#include "compiler/tensorflow/lowering.h"
#include "compiler/tensorflow/protos.h"
#include "compiler/tensorflow/tensorflow.pb.h"
#include "runtime/base/status.h"

namespace mlrt::internal::tensorflow {
namespace {

// A block once everything in it is inlined.
struct Extent {
  // Adds copies of a block that is directly in this one.
  absl::Status Nest(const Extent& inner, int copies = 1) {
    height = std::max(height, inner.height + 1);
    return size.Add({copies * inner.size.nodes, copies * inner.size.bytes});
  }

  InlinedSize size;
  int height = 0;  // The levels of calls, loops and branches.
};

absl::Status CheckDepth(int depth) {
  if (depth <= kMaxInlineDepth) return absl::OkStatus();
  return Invalid("calls, loops and branches nest deeper than the limit of ",
                 kMaxInlineDepth);
}

class Preparer {
 public:
  explicit Preparer(const Library& library) : library_(library) {}

  absl::StatusOr<Bodies> Run(const Graph& main) && {
    MLRT_ASSIGN_OR_RETURN(bodies_.main, Schedule(main));
    MLRT_RETURN_IF_ERROR(MeasureBlock(main, bodies_.main, 0).status());
    return std::move(bodies_);
  }

 private:
  // The functions that the node inlines, once for each copy.
  std::vector<std::string_view> CalleesOf(const GraphNode& node) const {
    std::vector<std::string_view> callees;
    const Lowering* lowering = FindLowering(node.op);
    if (lowering == nullptr && library_.contains(node.op)) return {node.op};
    if (lowering == nullptr || lowering->kind != Lowering::Kind::kControl)
      return callees;
    for (std::string_view attribute :
         absl::StrSplit(lowering->target, ' ', absl::SkipEmpty())) {
      const AttrValue& value = AttrOf(*node.def, attribute);
      if (value.has_func()) callees.push_back(value.func().name());
      for (const AttrValue::Function& function : value.list().func())
        callees.push_back(function.name());
    }
    return callees;
  }

  absl::StatusOr<Extent> MeasureBlock(const Graph& graph, const Block& block,
                                      int depth) {
    MLRT_RETURN_IF_ERROR(CheckDepth(depth));
    Extent extent = {.size = {.nodes = 1}};
    const auto nest = [&](const Block& inner, int copies) -> absl::Status {
      MLRT_ASSIGN_OR_RETURN(const Extent nested,
                            MeasureBlock(graph, inner, depth + 1));
      return extent.Nest(nested, copies);
    };
    for (const Statement& statement : block) {
      if (const int* index = std::get_if<int>(&statement)) {
        MLRT_RETURN_IF_ERROR(AddNode(graph.nodes[*index], depth, extent));
      } else if (const Loop* loop = std::get_if<Loop>(&statement)) {
        // The test stands before the loop, and again after the body.
        MLRT_RETURN_IF_ERROR(nest(loop->test, 2));
        MLRT_RETURN_IF_ERROR(nest(loop->body, 1));
      } else {
        for (const Block& branch : std::get<Choice>(statement).branches)
          MLRT_RETURN_IF_ERROR(nest(branch, 1));
      }
    }
    return extent;
  }

  absl::Status AddNode(const GraphNode& node, int depth, Extent& extent) {
    MLRT_RETURN_IF_ERROR(extent.size.Add({1, InlinedBytes(*node.def)}));
    for (std::string_view callee : CalleesOf(node)) {
      // The import reports a missing one, and can say where it is called.
      const auto found = library_.find(callee);
      if (found == library_.end()) continue;
      MLRT_ASSIGN_OR_RETURN(const Extent called,
                            MeasureFunction(*found->second, depth + 1));
      MLRT_RETURN_IF_ERROR(CheckDepth(depth + 1 + called.height));
      MLRT_RETURN_IF_ERROR(extent.Nest(called));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Extent> MeasureFunction(const FunctionDef& def, int depth) {
    const std::string& name = def.signature().name();
    const auto [entry, is_new] = extents_.try_emplace(&def);
    std::optional<Extent>& extent = entry->second;
    if (extent) return *extent;
    if (!is_new) {
      return Unsupported("function '", name,
                         "' calls itself, which is not supported");
    }
    absl::StatusOr<Graph> graph = PruneFunction(def, library_);
    absl::StatusOr<Block> block =
        graph.ok() ? Schedule(*graph) : graph.status();
    MLRT_RETURN_IF_ERROR(WithContext(block.status(), "function '", name, "'"));
    Bodies::Function& function = bodies_.functions[name];
    function = {*std::move(graph), *std::move(block),
                static_cast<int>(extents_.size())};
    MLRT_ASSIGN_OR_RETURN(const Extent measured,
                          MeasureBlock(function.graph, function.block, depth));
    return extent.emplace(measured);
  }

  const Library& library_;
  Bodies bodies_;
  // Absent for the functions that are being measured.
  std::map<const FunctionDef*, std::optional<Extent>> extents_;
};

}  // namespace

absl::StatusOr<Bodies> PrepareBodies(const Graph& main,
                                     const Library& library) {
  return Preparer(library).Run(main);
}

}  // namespace mlrt::internal::tensorflow
