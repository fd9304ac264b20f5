// What the folders of a model repository hold (docs/server.md).

#ifndef MLRT_TOOLS_SERVE_LAYOUT_H_
#define MLRT_TOOLS_SERVE_LAYOUT_H_

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/serve/version.h"

namespace mlrt::serve {

struct Candidate {
  VersionFiles files;
  // The files and folders that the version depends on, present or not.
  std::vector<std::filesystem::path> watched;
  std::string fingerprint;  // Of those, when they were listed.
};

// It changes whenever one of these files does, or one in these folders.
std::string Fingerprint(const std::vector<std::filesystem::path>& paths);

struct Listing {
  // For each name, its versions from the highest down.
  std::map<std::string, std::vector<Candidate>> models;
  // Models whose folders could not be read, which must not pass for their
  // removal.
  std::set<std::string> unreadable;
  std::vector<std::string> warnings;
};

absl::StatusOr<Listing> ListRepository(const std::filesystem::path& root);

// One file or SavedModel, as version 1 of a model that is named after it.
absl::StatusOr<Listing> ListSingleModel(const std::filesystem::path& path);

}  // namespace mlrt::serve

#endif  // MLRT_TOOLS_SERVE_LAYOUT_H_
