#include "server/fingerprint.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"

namespace mlrt::server {
namespace {

namespace fs = std::filesystem;

// A SavedModel's variables are at this depth. The bound also ends cycles of
// links.
constexpr int kDeepestFolder = 2;

void ForEachFile(
    const fs::path& path, int depth,
    absl::FunctionRef<void(const fs::path&, const struct stat&)> visit) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return;
  if (S_ISREG(info.st_mode)) {
    visit(path, info);
  } else if (S_ISDIR(info.st_mode) && depth <= kDeepestFolder) {
    for (const fs::path& entry :
         Entries(path).value_or(std::vector<fs::path>()))
      ForEachFile(entry, depth + 1, visit);
  }
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> Entries(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.'))
      paths.push_back(entry->path());
  }
  if (error)
    return absl::UnavailableError(
        absl::StrCat("cannot read ", folder.string(), ": ", error.message()));
  std::ranges::sort(paths);
  return paths;
}

std::vector<fs::path> FilesIn(const std::vector<fs::path>& paths) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    ForEachFile(path, 0, [&](const fs::path& file, const struct stat&) {
      files.push_back(file);
    });
  }
  return files;
}

std::string Fingerprint(const std::vector<fs::path>& paths) {
  std::string fingerprint;
  for (const fs::path& path : paths) {
    absl::StrAppend(&fingerprint, path.string(), "\n");
    ForEachFile(path, 0, [&](const fs::path& file, const struct stat& info) {
      // The time of change also moves when `cp -p` keeps that of modification.
      absl::StrAppend(&fingerprint, file.string(), " ", info.st_ino, " ",
                      info.st_size, " ", info.st_ctim.tv_sec, ".",
                      info.st_ctim.tv_nsec, "\n");
    });
  }
  return fingerprint;
}

}  // namespace mlrt::server
