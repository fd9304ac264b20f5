// Compiles a model in a child process.
//
// The importers map their files, and a process that reads a mapped file while
// `cp` overwrites it is killed. A compile may also run out of memory. Neither
// may end the server, whose heap is spared the compiler's garbage too.

#ifndef MLRT_TOOLS_SERVE_COMPILE_APART_H_
#define MLRT_TOOLS_SERVE_COMPILE_APART_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "api/mlrt.h"

namespace mlrt::serve {

// A file in memory that has no name, so that no other program changes it.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents = "");
  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile();

  int descriptor() const {
    return descriptor_;
  }  // Negative if it could not be made.
  std::string path() const;

 private:
  int descriptor_;
};

// Copies the contents of a file, which is safe even while it changes.
absl::StatusOr<std::string> ReadFile(const std::string& path);

// The result depends on no file. An Unavailable error is not the model's fault.
absl::StatusOr<Program> CompileApart(const std::string& model_path,
                                     const std::string& config_text,
                                     std::vector<std::string>& warnings);

// The child's side. If the command line is a child's, this does not return.
void CompileIfChild(int argc, char** argv);

}  // namespace mlrt::serve

#endif  // MLRT_TOOLS_SERVE_COMPILE_APART_H_
