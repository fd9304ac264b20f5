#include "compiler/onnx/importer.h"

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "compiler/importing/limits.h"
#include "compiler/onnx/expansion.h"
#include "compiler/onnx/graph_importer.h"
#include "compiler/onnx/lowering.h"
#include "compiler/onnx/onnx.pb.h"
#include "compiler/onnx/survey.h"
#include "google/protobuf/io/coded_stream.h"
#include "runtime/base/file.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/verifier.h"

namespace mlrt::internal {
namespace {

absl::Status ReadModel(const std::string& path, onnx::ModelProto& model) {
  MLRT_ASSIGN_OR_RETURN(const FileContents file,
                        ReadFile(path, kLargestProto,
                                 "an ONNX file holds at most 2 GiB; larger "
                                 "weights go in external data"));
  const std::string_view bytes = file.bytes;
  google::protobuf::io::CodedInputStream stream(
      reinterpret_cast<const uint8_t*>(bytes.data()),
      static_cast<int>(bytes.size()));
  // A subgraph is three messages deep, and its types take a few more.
  stream.SetRecursionLimit(3 * kMaxRegionDepth + 16);
  if (!model.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage()) {
    return Invalid(
        "not an ONNX model, or one that is truncated, corrupt, or nested more "
        "than ",
        kMaxRegionDepth, " graphs deep");
  }
  if (!model.has_graph())
    return Invalid("not an ONNX model, or a truncated one: it has no graph");
  return absl::OkStatus();
}

// Before IR version 4, every initializer had to be listed among the inputs, so
// that meant nothing. ONNX Runtime takes those as constants too.
std::vector<const onnx::ValueInfoProto*> InputsWithDefaults(
    const onnx::ModelProto& model) {
  std::vector<const onnx::ValueInfoProto*> inputs;
  if (model.ir_version() < 4) return inputs;
  absl::flat_hash_set<std::string_view> initialized;
  for (const onnx::TensorProto& tensor : model.graph().initializer())
    initialized.insert(tensor.name());
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    if (initialized.erase(input.name()) != 0) inputs.push_back(&input);
  }
  return inputs;
}

}  // namespace

absl::StatusOr<Module> ImportOnnx(
    const std::string& path, const OpRegistry& ops,
    const std::function<absl::Status(const std::string&)>& on_data_file,
    std::vector<std::string>* warnings) {
  onnx::ModelProto model;
  MLRT_RETURN_IF_ERROR(ReadModel(path, model));
  MLRT_RETURN_IF_ERROR(onnx::SurveyModel(model, ops));
  MLRT_RETURN_IF_ERROR(onnx::CheckExpansion(model));
  onnx::Weights weights(
      onnx::TensorReader(onnx::ExternalData(path, on_data_file)));
  const ValueLimit limit(path);
  MLRT_ASSIGN_OR_RETURN(
      Module module, onnx::GraphImporter(model, weights, ops, limit).Import());
  if (const auto inputs = InputsWithDefaults(model); !inputs.empty()) {
    // It fails where an input's declared type is not its initializer's, or an
    // op needs a constant. The model still runs on its defaults.
    absl::StatusOr<Module> overriding =
        onnx::GraphImporter(model, weights, ops, limit, inputs).Import();
    if (overriding.ok()) {
      module.functions.push_back(std::move(overriding->functions[0]));
      module.functions.back().name = kOverridingEntry;
    } else if (warnings != nullptr) {
      warnings->push_back(absl::StrCat("no initializer can be fed: ",
                                       overriding.status().message()));
    }
  }
  MLRT_RETURN_IF_ERROR(Verify(module));
  return module;
}

std::vector<std::string> SupportedOnnxOps() { return onnx::LoweredOps(); }

}  // namespace mlrt::internal
