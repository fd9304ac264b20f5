#include "tools/destination.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "absl/strings/match.h"
#include "runtime/base/status.h"

namespace mlrt::tools {

absl::Status CheckDestination(const std::string& path,
                              absl::Span<const std::string> inputs) {
  std::error_code error;
  for (const std::string& input : inputs) {
    if (std::filesystem::equivalent(path, input, error))
      return internal::Invalid("cannot write ", path, ": it is an input");
  }
  if (std::filesystem::is_directory(path, error))
    return internal::Invalid("cannot write ", path, ": it is a folder");
  const std::filesystem::path folder =
      std::filesystem::path(path).parent_path() / ".";
  if (std::filesystem::exists(path, error) || access(folder.c_str(), W_OK) == 0)
    return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write " + path);
}

absl::Status CheckDestination(const std::string& path,
                              absl::Span<const std::string> inputs,
                              const FileFormat& format) {
  MLRT_RETURN_IF_ERROR(CheckDestination(path, inputs));
  std::error_code error;
  if (absl::EndsWithIgnoreCase(path, format.extension) ||
      !std::filesystem::is_regular_file(path, error) ||
      std::filesystem::is_empty(path, error))
    return absl::OkStatus();
  std::string beginning(format.beginning.size(), '\0');
  std::ifstream(path).read(beginning.data(), std::ssize(beginning));
  if (beginning == format.beginning) return absl::OkStatus();
  return internal::Invalid("cannot write ", path, ": it exists, and is not ",
                           format.name);
}

}  // namespace mlrt::tools
