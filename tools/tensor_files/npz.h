// NumPy's .npz format: a zip archive of .npy files.
//
// A list "x" is the arrays "x/0", "x/1", ..., or else one array "x" whose rows
// are its elements, which is how an empty one is written. An empty optional is
// left out.

#ifndef MLRT_TOOLS_TENSOR_FILES_NPZ_H_
#define MLRT_TOOLS_TENSOR_FILES_NPZ_H_

#include <string>

#include "absl/status/statusor.h"
#include "tools/tensor_files/ports.h"

namespace mlrt::tools {

// Does ahead of time what makes the first read slow.
void WarmUpNpz();

absl::StatusOr<Values> ReadNpz(const std::string& path, Ports ports);

// Leaves the file either as it was or complete.
absl::Status WriteNpz(const std::string& path, const Values& values);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_TENSOR_FILES_NPZ_H_
