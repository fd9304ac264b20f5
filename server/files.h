// Files that other programs may change at any time, and ones that they cannot.

#ifndef MLRT_SERVER_FILES_H_
#define MLRT_SERVER_FILES_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace mlrt::server {

// An Unavailable error for an `errno`: it may pass, and is no model's fault.
absl::Status SystemError(std::string_view action, int error);

// A file in memory that has no name, so that no other program changes it.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents = "");
  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile();

  // Negative if it could not be made.
  int descriptor() const { return descriptor_; }
  std::string path() const;

 private:
  int descriptor_;
};

// Copies the contents of a file, which is safe even while it changes.
absl::StatusOr<std::string> ReadFile(const std::string& path);

}  // namespace mlrt::server

#endif  // MLRT_SERVER_FILES_H_
