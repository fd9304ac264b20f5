// The kinds of model files. Only its name chooses how a file is read. Its
// contents are looked at to say why it could not be.

#ifndef MLRT_COMPILER_IMPORTING_FILE_KIND_H_
#define MLRT_COMPILER_IMPORTING_FILE_KIND_H_

#include <string>

#include "absl/status/statusor.h"
#include "runtime/base/file.h"

namespace mlrt::internal {

enum class FileKind { kOther, kCompiled, kText, kOnnx, kGraphDef, kSavedModel };

// `path` itself, or if it is a folder, the graph of the SavedModel in it or in
// its newest numbered folder.
absl::StatusOr<std::string> FindGraphFile(const std::string& path);

FileKind KindByName(const std::string& path);

// An error that says what to do, if `file` is empty, is cut short, or looks
// like another kind of file than `named`.
absl::Status CheckKind(const InputFile& file, FileKind named);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_IMPORTING_FILE_KIND_H_
