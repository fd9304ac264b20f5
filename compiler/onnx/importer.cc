#include "compiler/onnx/importer.h"

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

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
  MLRT_ASSIGN_OR_RETURN(const MappedFile file, MapFile(path));
  const std::string_view bytes = file.bytes;
  if (bytes.size() > std::numeric_limits<int>::max()) {
    return Invalid(
        "an ONNX file holds at most 2 GiB; larger weights go in external data");
  }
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

}  // namespace

absl::StatusOr<Module> ImportOnnx(
    const std::string& path, const OpRegistry& ops,
    const std::function<absl::Status(const std::string&)>& on_data_file) {
  onnx::ModelProto model;
  MLRT_RETURN_IF_ERROR(ReadModel(path, model));
  MLRT_RETURN_IF_ERROR(onnx::SurveyModel(model, ops));
  MLRT_RETURN_IF_ERROR(onnx::CheckExpansion(model));
  MLRT_ASSIGN_OR_RETURN(
      Module module,
      onnx::GraphImporter(model, onnx::ExternalData(path, on_data_file), ops,
                          ValueLimit(path))
          .Import());
  MLRT_RETURN_IF_ERROR(Verify(module));
  return module;
}

std::vector<std::string> SupportedOnnxOps() { return onnx::LoweredOps(); }

}  // namespace mlrt::internal
