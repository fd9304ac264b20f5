// Tells whether a file is still being written (docs/server.md).

#ifndef MLRT_SERVER_WRITERS_H_
#define MLRT_SERVER_WRITERS_H_

#include <filesystem>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "server/write_events.h"

namespace mlrt::server {

// Whether any process has the file open or mapped for writing. Linux tells only
// the file's owner or a process with CAP_LEASE, and only on a local disk. The
// process must ignore SIGIO.
std::optional<bool> HasWriter(const std::filesystem::path& file);

// How long ago the file last changed.
absl::Duration AgeOf(const std::filesystem::path& file);

class Writers {
 public:
  explicit Writers(absl::Duration settle_time) : settle_time_(settle_time) {}

  // For where HasWriter() has no answer.
  void Watch(const std::filesystem::path& folder, int depth) {
    events_.Watch(folder, depth);
  }

  // An error that says why `file` may be unfinished. Holes count only if it
  // `may_hide_holes`, which a format with a checksum or a strict syntax cannot.
  // It has been seen to stay the same for `waited`.
  absl::Status CheckFinished(const std::filesystem::path& file,
                             bool may_hide_holes, absl::Duration waited);

 private:
  bool WasPutInPlace(const std::filesystem::path& file, bool has_holes);

  const absl::Duration settle_time_;
  const absl::Time started_ = absl::Now();
  WriteEvents events_;
};

}  // namespace mlrt::server

#endif  // MLRT_SERVER_WRITERS_H_
