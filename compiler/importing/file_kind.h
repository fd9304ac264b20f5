// The kinds of model files. Only its name chooses how a file is read. Its
// contents are looked at to say why it could not be.

#ifndef MLRT_COMPILER_IMPORTING_FILE_KIND_H_
#define MLRT_COMPILER_IMPORTING_FILE_KIND_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace mlrt::internal {

enum class FileKind { kOther, kCompiled, kText, kOnnx, kGraphDef, kSavedModel };

// `path` itself, or if it is a folder, the graph of the SavedModel in it or in
// its newest numbered folder.
absl::StatusOr<std::string> FindGraphFile(const std::string& path);

FileKind KindByName(const std::string& path);

// An error that says what to do, if `bytes` are empty, cut short, or look like
// another kind of file than `named`.
absl::Status CheckKind(std::string_view bytes, FileKind named);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_IMPORTING_FILE_KIND_H_
