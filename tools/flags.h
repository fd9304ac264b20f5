// The command lines of the tools (docs/tools.md). They share one file because
// CLI11 is slow to compile.

#ifndef MLRT_TOOLS_FLAGS_H_
#define MLRT_TOOLS_FLAGS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "api/compiler.h"
#include "api/mlrt.h"
#include "tools/compare.h"

namespace mlrt::tools {

struct RunFlags {
  std::string model;
  CompileOptions compile;
  RuntimeOptions runtime;
  RunOptions run;
  std::optional<std::string> inputs_file;
  std::vector<std::string> inputs;  // Each is NAME=VALUE or NAME=FILE.npy.
  std::optional<std::string> save_file;
  std::optional<std::string> expect_file;
  Tolerance tolerance;
  std::optional<absl::Duration> bench;
  int clients = 1;
  bool json = false;
};

struct CompileFlags {
  std::string model;
  std::optional<std::string> output;
  CompileOptions compile;
  bool explain = false;
  bool json = false;
};

struct DumpFlags {
  std::string file;
};

// After --help or bad usage, each of these says so and ends the process.
RunFlags ParseRunFlags(int argc, char** argv);
CompileFlags ParseCompileFlags(int argc, char** argv);
DumpFlags ParseDumpFlags(int argc, char** argv);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_FLAGS_H_
