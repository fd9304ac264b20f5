#include "compiler/onnx/importer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "compiler/onnx/graph_importer.h"
#include "compiler/onnx/lowering.h"
#include "compiler/onnx/onnx.pb.h"
#include "compiler/onnx/survey.h"
#include "google/protobuf/io/coded_stream.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/verifier.h"

namespace mlrt::internal {
namespace {

absl::Status Parse(std::string_view bytes, onnx::ModelProto& model) {
  if (bytes.starts_with("version https://git-lfs")) {
    return Invalid(
        "this is a Git LFS pointer and not the model; run `git lfs pull`");
  }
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
  if (!model.has_graph()) return Invalid("not an ONNX model: it has no graph");
  return absl::OkStatus();
}

absl::Status ReadModel(const std::string& path, onnx::ModelProto& model) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return absl::ErrnoToStatus(errno, "cannot open " + path);
  const absl::Cleanup close_file = [&] { close(file); };
  struct stat info = {};
  fstat(file, &info);
  const size_t size = info.st_size;
  if (size == 0) return Parse("", model);
  void* bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED)
    return absl::ErrnoToStatus(errno, "cannot map " + path);
  const absl::Cleanup unmap = [&] { munmap(bytes, size); };
  return Parse({static_cast<const char*>(bytes), size}, model);
}

}  // namespace

absl::StatusOr<Module> ImportOnnx(const std::string& path,
                                  const OpRegistry& ops) {
  onnx::ModelProto model;
  MLRT_RETURN_IF_ERROR(ReadModel(path, model));
  MLRT_RETURN_IF_ERROR(onnx::SurveyModel(model));
  MLRT_ASSIGN_OR_RETURN(
      Module module,
      onnx::GraphImporter(model, std::filesystem::path(path).parent_path(), ops)
          .Import());
  MLRT_RETURN_IF_ERROR(Verify(module));
  return module;
}

std::vector<std::string> SupportedOnnxOps() { return onnx::LoweredOps(); }

}  // namespace mlrt::internal
