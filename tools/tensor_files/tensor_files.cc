#include "tools/tensor_files/tensor_files.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "runtime/base/file.h"
#include "runtime/base/status.h"
#include "tools/tensor_files/json.h"
#include "tools/tensor_files/npy.h"
#include "tools/tensor_files/npz.h"

namespace mlrt::tools {
namespace {

using internal::Invalid;
using internal::MapFile;
using internal::MappedFile;
using internal::WithContext;

bool IsJson(std::string_view path) {
  return absl::EndsWithIgnoreCase(path, ".json");
}

absl::StatusOr<Value> ReadNpyFile(const std::string& path, const Port& port) {
  MLRT_ASSIGN_OR_RETURN(const MappedFile file, MapFile(path));
  const absl::StatusOr<Tensor> array = ParseNpy(file.bytes, file.owner);
  if (!array.ok())
    return WithContext(array.status(), path, ": '", port.name, "'");
  return ArrayFor(port, *array);
}

}  // namespace

absl::Status CheckValuesPath(const std::string& path) {
  if (IsJson(path) || absl::EndsWithIgnoreCase(path, ".npz"))
    return absl::OkStatus();
  return Invalid(path, ": a file of named values must end in .npz or .json");
}

std::jthread PrepareToRead(std::string_view path) {
  return path.empty() || IsJson(path) ? std::jthread()
                                      : std::jthread(WarmUpNpz);
}

absl::StatusOr<Values> ReadValues(const std::string& path, Ports ports) {
  MLRT_RETURN_IF_ERROR(CheckValuesPath(path));
  MLRT_ASSIGN_OR_RETURN(const MappedFile file, MapFile(path));
  absl::StatusOr<Values> values =
      IsJson(path) ? ParseJsonValues(file.bytes, ports) : ReadNpz(path, ports);
  if (!values.ok()) return WithContext(values.status(), path);
  return values;
}

absl::Status WriteValues(const std::string& path, const Values& values) {
  MLRT_RETURN_IF_ERROR(CheckValuesPath(path));
  if (IsJson(path))
    return internal::ReplaceFile(path, {FormatJsonValues(values)});
  return WithContext(WriteNpz(path, values), "cannot write ", path);
}

absl::StatusOr<NamedValue> ReadAssignment(std::string_view text, Ports ports) {
  const size_t first = text.find('=');
  if (first == std::string_view::npos)
    return Invalid("expected NAME=VALUE or NAME=FILE.npy, found '", text, "'");
  // A name may have a '=' of its own.
  size_t split = first;
  while (split != std::string_view::npos &&
         !FindPort(ports, text.substr(0, split)).ok())
    split = text.find('=', split + 1);
  if (split == std::string_view::npos) split = first;
  MLRT_ASSIGN_OR_RETURN(const Port* port,
                        FindPort(ports, text.substr(0, split)));
  const std::string source(text.substr(split + 1));
  MLRT_ASSIGN_OR_RETURN(Value value, absl::EndsWithIgnoreCase(source, ".npy")
                                         ? ReadNpyFile(source, *port)
                                         : ParseJsonValue(source, *port));
  return NamedValue{port->name, std::move(value)};
}

}  // namespace mlrt::tools
