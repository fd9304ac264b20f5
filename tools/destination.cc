#include "tools/destination.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>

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

}  // namespace mlrt::tools
