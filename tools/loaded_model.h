// What mlrt-run and mlrt-tune share: a model, its inputs, and threads for it.

#ifndef MLRT_TOOLS_LOADED_MODEL_H_
#define MLRT_TOOLS_LOADED_MODEL_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "api/compiler.h"
#include "api/mlrt.h"
#include "tools/console.h"

namespace mlrt::tools {

struct ModelFlags {
  std::string model;
  CompileOptions compile;
  RuntimeOptions runtime;
  std::optional<std::string> inputs_file;
  std::vector<std::string> inputs;  // Each is NAME=VALUE or NAME=FILE.npy.
  std::optional<std::string> tuning_file;
};

struct LoadedModel {
  // Reads and checks all that `flags` names, and tells of any warnings. A
  // process may have one of these.
  static absl::StatusOr<LoadedModel> Read(const ModelFlags& flags);

  Runtime runtime;
  Program program;
  Values inputs;
};

// Tells why a run failed, and returns the status for that cause.
ExitStatus FailRun(const absl::Status& error);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_LOADED_MODEL_H_
