#ifndef MLRT_TOOLS_DESTINATION_H_
#define MLRT_TOOLS_DESTINATION_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace mlrt::tools {

// An error if `path` cannot be written, or is one of `inputs`. A slip in a path
// should cost neither a long run nor an input.
absl::Status CheckDestination(const std::string& path,
                              absl::Span<const std::string> inputs);

struct FileFormat {
  std::string_view name;
  std::string_view extension;
  std::string_view beginning;  // As the tools write it.
};
inline constexpr FileFormat kTraceFile = {"a trace", ".json", "{\""};
inline constexpr FileFormat kTuningFile = {"a tuning file", ".json", "{\n  \""};
inline constexpr FileFormat kReportFile = {"a report", ".html", "<!DOCTYPE"};

// Also an error if `path` holds something else than `format`, by both its name
// and its first bytes. A model may be many files, under any names.
absl::Status CheckDestination(const std::string& path,
                              absl::Span<const std::string> inputs,
                              const FileFormat& format);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_DESTINATION_H_
