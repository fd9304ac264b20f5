#include "compiler/tensorflow/model.h"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "compiler/importing/file_kind.h"
#include "compiler/importing/limits.h"
#include "compiler/tensorflow/fed_types.h"
#include "compiler/tensorflow/protos.h"
#include "compiler/tensorflow/tensorflow.pb.h"
#include "runtime/base/file.h"
#include "runtime/base/status.h"

namespace mlrt::internal::tensorflow {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kInitSignature = "__saved_model_init_op";

absl::Status Parse(const fs::path& path, std::string_view what,
                   google::protobuf::MessageLite& message) {
  MLRT_ASSIGN_OR_RETURN(const FileContents file,
                        ReadFile(path, kLargestProto,
                                 absl::StrCat(what, " holds at most 2 GiB")));
  if (!message.ParseFromString(file.bytes))
    return Invalid("not ", what, ", or one that is truncated or corrupt");
  return absl::OkStatus();
}

absl::StatusOr<const MetaGraphDef*> ChooseGraph(
    const SavedModel& saved, const std::vector<std::string>& tags) {
  if (tags.empty() && saved.meta_graphs_size() == 1)
    return &saved.meta_graphs(0);
  std::set<std::string_view> wanted(tags.begin(), tags.end());
  if (tags.empty()) wanted = {"serve"};
  std::vector<std::string> choices;
  for (const MetaGraphDef& graph : saved.meta_graphs()) {
    const auto& has = graph.meta_info_def().tags();
    if (std::set<std::string_view>(has.begin(), has.end()) == wanted)
      return &graph;
    choices.push_back(absl::StrJoin(has, ","));
  }
  return Invalid("no graph has the tags '", absl::StrJoin(wanted, ","),
                 "'; the model has '", absl::StrJoin(choices, "', '"), "'");
}

absl::StatusOr<const SignatureDef*> ChooseSignature(const MetaGraphDef& graph,
                                                    const std::string& name) {
  std::map<std::string_view, const SignatureDef*> signatures;
  for (const MetaGraphDef::Signature& entry : graph.signature_def()) {
    if (entry.key() != kInitSignature) signatures[entry.key()] = &entry.value();
  }
  if (name.empty() && signatures.size() == 1) return signatures.begin()->second;
  const std::string wanted = name.empty() ? "serving_default" : name;
  if (signatures.contains(wanted)) return signatures[wanted];
  std::string choices;
  for (const auto& [key, unused] : signatures)
    absl::StrAppend(&choices, choices.empty() ? "'" : ", '", key, "'");
  return Invalid("there is no signature '", wanted, "'; the model has ",
                 choices.empty() ? "none" : choices);
}

absl::StatusOr<Type> TensorType(int code, const TensorShapeProto* shape) {
  MLRT_ASSIGN_OR_RETURN(const DType dtype, ToDType(code));
  if (shape == nullptr) return Type::TensorOf(dtype);
  MLRT_ASSIGN_OR_RETURN(const Shape dims, ToShape(*shape));
  return Type::TensorOf(dtype, dims);
}

absl::Status UseSignature(const GraphDef& graph, const SignatureDef& signature,
                          Model& model) {
  std::map<std::string, const SignatureDef::Tensor*> inputs;
  std::map<std::string, const SignatureDef::Tensor*> outputs;
  for (const auto& entry : signature.inputs())
    inputs[entry.key()] = &entry.value();
  for (const auto& entry : signature.outputs())
    outputs[entry.key()] = &entry.value();
  const auto not_dense = [](std::string_view key) {
    return Unsupported(
        "'", key, "' is a sparse or ragged tensor, which is not supported");
  };
  std::vector<std::string> feeds;
  std::vector<std::string> fetches;
  for (const auto& [key, tensor] : inputs) {
    if (!tensor->has_name()) return not_dense(key);
    feeds.push_back(tensor->name());
    model.inputs.push_back(
        {key, TensorType(tensor->dtype(), tensor->has_tensor_shape()
                                              ? &tensor->tensor_shape()
                                              : nullptr)});
  }
  for (const auto& [key, tensor] : outputs) {
    if (!tensor->has_name()) return not_dense(key);
    fetches.push_back(tensor->name());
    model.outputs.push_back(key);
  }
  MLRT_ASSIGN_OR_RETURN(model.graph,
                        PruneGraph(graph, model.library, feeds, fetches));
  return absl::OkStatus();
}

std::vector<std::string> UnreadNodes(const GraphDef& graph) {
  std::set<std::string_view> read;
  for (const NodeDef& node : graph.node()) {
    for (std::string_view input : node.input())
      read.insert(SplitTensorName(input.substr(input.starts_with('^'))).first);
  }
  const std::set<std::string_view> never_outputs = {"Assert", "Const", "Exit",
                                                    "NoOp", "Placeholder"};
  std::vector<std::string> names;
  for (const NodeDef& node : graph.node()) {
    if (!read.contains(node.name()) && !never_outputs.contains(node.op()))
      names.push_back(node.name());
  }
  return names;
}

absl::Status UseNodes(const GraphDef& graph, const TensorFlowOptions& options,
                      Model& model) {
  std::set<std::string> fetched;
  for (const std::string& fetch :
       options.fetches.empty() ? UnreadNodes(graph) : options.fetches) {
    if (fetch.starts_with('^')) return Invalid("'", fetch, "' is not a tensor");
    if (fetched.insert(fetch).second) model.outputs.push_back(fetch);
  }
  std::vector<std::string> feeds = options.feeds;
  MLRT_ASSIGN_OR_RETURN(const Graph reached,
                        PruneGraph(graph, model.library, feeds, model.outputs));
  for (const GraphNode& node : reached.nodes) {
    if (node.op == "Placeholder") feeds.emplace_back(node.name);
  }
  std::map<std::string_view, const NodeDef*> nodes;
  for (const NodeDef& node : graph.node()) nodes[node.name()] = &node;
  for (const std::string& feed : feeds) {
    const auto [name, output] = SplitTensorName(feed);
    if (!nodes.contains(name))
      return Invalid("there is no node named '", name, "'");
    const absl::StatusOr<Type> type = FedType(graph, *nodes[name], output);
    if (absl::IsInvalidArgument(type.status())) return type.status();
    model.inputs.push_back({feed, type});
  }
  MLRT_ASSIGN_OR_RETURN(model.graph,
                        PruneGraph(graph, model.library, feeds, model.outputs));
  return absl::OkStatus();
}

Library LibraryOf(const GraphDef& graph) {
  Library library;
  for (const FunctionDef& function : graph.library().function())
    library[function.signature().name()] = &function;
  return library;
}

// The node that TensorFlow runs after it has restored the variables, if any.
std::string_view InitOp(const MetaGraphDef& graph) {
  for (const MetaGraphDef::Signature& entry : graph.signature_def()) {
    if (entry.key() == kInitSignature && entry.value().outputs_size() > 0)
      return entry.value().outputs(0).value().name();
  }
  for (const MetaGraphDef::Collection& entry : graph.collection_def()) {
    if ((entry.key() == "saved_model_main_op" ||
         entry.key() == "legacy_init_op") &&
        entry.value().node_list().value_size() > 0) {
      return entry.value().node_list().value(0);
    }
  }
  return "";
}

absl::StatusOr<Model> ReadSavedModel(const fs::path& path,
                                     const TensorFlowOptions& options) {
  const auto saved = std::make_shared<SavedModel>();
  MLRT_RETURN_IF_ERROR(Parse(path, "a SavedModel", *saved));
  if (saved->meta_graphs().empty())
    return Invalid("not a SavedModel, or a truncated one: it has no graph");
  MLRT_ASSIGN_OR_RETURN(const MetaGraphDef* meta,
                        ChooseGraph(*saved, options.tags));
  const GraphDef& graph = meta->graph_def();
  Model model = {.protos = saved,
                 .def = &graph,
                 .library = LibraryOf(graph),
                 .variables = InitialValues(path.parent_path() / "variables" /
                                            "variables")};
  if (options.fetches.empty()) {
    if (!options.feeds.empty())
      return Invalid("feeds replace a signature only together with fetches");
    MLRT_ASSIGN_OR_RETURN(const SignatureDef* signature,
                          ChooseSignature(*meta, options.signature));
    MLRT_RETURN_IF_ERROR(UseSignature(graph, *signature, model));
  } else {
    if (!options.signature.empty())
      return Invalid("give a signature or fetches, but not both");
    MLRT_RETURN_IF_ERROR(UseNodes(graph, options, model));
  }
  for (std::string_view target :
       {std::string_view(meta->saver_def().restore_op_name()), InitOp(*meta)}) {
    if (!target.empty())
      MLRT_RETURN_IF_ERROR(
          model.variables.Follow(graph, model.library, target));
  }
  return model;
}

absl::StatusOr<Model> ReadFrozenGraph(const fs::path& path,
                                      const TensorFlowOptions& options) {
  if (!options.signature.empty() || !options.tags.empty())
    return Invalid("a frozen graph has no signatures or tags");
  const auto graph = std::make_shared<GraphDef>();
  MLRT_RETURN_IF_ERROR(Parse(path, "a GraphDef", *graph));
  if (graph->node().empty()) return Invalid("not a GraphDef: it has no nodes");
  Model model = {.protos = graph,
                 .def = graph.get(),
                 .library = LibraryOf(*graph),
                 .variables = InitialValues()};
  MLRT_RETURN_IF_ERROR(UseNodes(*graph, options, model));
  return model;
}

}  // namespace

absl::StatusOr<Model> ReadModel(const std::string& path,
                                const TensorFlowOptions& options) {
  return KindByName(path) == FileKind::kSavedModel
             ? ReadSavedModel(path, options)
             : ReadFrozenGraph(path, options);
}

}  // namespace mlrt::internal::tensorflow
