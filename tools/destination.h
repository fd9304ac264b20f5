#ifndef MLRT_TOOLS_DESTINATION_H_
#define MLRT_TOOLS_DESTINATION_H_

#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace mlrt::tools {

// An error if `path` cannot be written, or is one of `inputs`. A slip in a path
// should cost neither a long run nor an input.
absl::Status CheckDestination(const std::string& path,
                              absl::Span<const std::string> inputs);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_DESTINATION_H_
