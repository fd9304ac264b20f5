// What files there are, and whether they have changed. Links are followed.

#ifndef MLRT_SERVER_FINGERPRINT_H_
#define MLRT_SERVER_FINGERPRINT_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mlrt::server {

// Sorted. Hidden entries are left out: they are partial copies, and the folders
// of editors and of Kubernetes.
absl::StatusOr<std::vector<std::filesystem::path>> Entries(
    const std::filesystem::path& folder);

// The regular files among `paths`, and in those that are folders.
std::vector<std::filesystem::path> FilesIn(
    const std::vector<std::filesystem::path>& paths);

// It changes whenever one of those files does. It is the fingerprints of each
// of `paths`, one after another.
std::string Fingerprint(const std::vector<std::filesystem::path>& paths);

}  // namespace mlrt::server

#endif  // MLRT_SERVER_FINGERPRINT_H_
