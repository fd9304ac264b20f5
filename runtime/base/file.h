#ifndef MLRT_RUNTIME_BASE_FILE_H_
#define MLRT_RUNTIME_BASE_FILE_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace mlrt::internal {

struct MappedFile {
  std::string_view bytes;
  std::shared_ptr<const void> owner;  // Unmaps them when the last copy goes.
};

// Maps a regular file for reading. It must not change while it is mapped.
// Refuses a Git LFS pointer or a web page, which stand in for the real file.
absl::StatusOr<MappedFile> MapFile(const std::string& path);

struct FileFormat {
  std::string_view name;
  std::string_view extension;
  std::string_view beginning;  // As mlrt writes it.
};

// An error if `path` holds something else than `format`, by both its name and
// its first bytes. A model may be many files, under any names, and only an
// output can be made again.
absl::Status CheckReplaceable(const std::string& path,
                              const FileFormat& format);

// Makes `pieces`, one after another, the contents of `path`. Whatever happens,
// a regular file is left either as it was or complete.
absl::Status ReplaceFile(const std::string& path,
                         absl::Span<const std::string_view> pieces);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BASE_FILE_H_
