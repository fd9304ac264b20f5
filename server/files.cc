#include "server/files.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "api/tensor_files/json.h"
#include "runtime/base/status.h"

namespace mlrt::server {

absl::Status SystemError(std::string_view action, int error) {
  return absl::UnavailableError(absl::StrCat(
      "cannot ", action, ": ", std::generic_category().message(error)));
}

MemoryFile::MemoryFile(std::string_view contents)
    : descriptor_(memfd_create("mlrt-serve", MFD_CLOEXEC)) {
  if (descriptor_ >= 0 && write(descriptor_, contents.data(),
                                contents.size()) != std::ssize(contents))
    close(std::exchange(descriptor_, -1));
}

MemoryFile::~MemoryFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::string MemoryFile::path() const {
  return absl::StrCat("/proc/self/fd/", descriptor_);
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return SystemError("read " + path, errno);
  if (std::error_code error;
      std::filesystem::file_size(path, error) > tensor_files::kLargestJson &&
      !error) {
    return internal::Invalid(path, " is larger than the limit of ",
                             tensor_files::kLargestJson >> 20, " MiB");
  }
  std::ostringstream text;
  text << file.rdbuf();
  return std::move(text).str();
}

}  // namespace mlrt::server
