#ifndef MLRT_SERVER_WRITE_EVENTS_H_
#define MLRT_SERVER_WRITE_EVENTS_H_

#include <filesystem>
#include <map>
#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

struct inotify_event;

namespace mlrt::server {

// What inotify has told of the files in some folders. It needs no right but to
// read them. It knows nothing of the time before a folder was watched, nor of
// other machines. Thread-safe.
class WriteEvents {
 public:
  struct History {
    bool is_open = false;  // It was written, and has not been closed since.
    absl::Time closed = absl::InfinitePast();  // By a writer.
    absl::Time moved = absl::InfinitePast();   // To its name.
  };

  WriteEvents();
  WriteEvents(const WriteEvents&) = delete;
  ~WriteEvents();

  // Also watches `depth` levels of folders in it, as soon as they appear.
  void Watch(const std::filesystem::path& folder, int depth);
  // Of a file or a folder, whose path has no links. From now on it is watched.
  History Of(const std::filesystem::path& path);

 private:
  struct Folder {
    std::filesystem::path path;
    int depth = 0;
    std::map<std::string, History> entries;
  };

  // These need the lock. Add() gives null if the folder cannot be watched.
  Folder* Add(const std::filesystem::path& path, int depth);
  void ReadEvents();
  void Note(const inotify_event& event);

  const int inotify_;
  const int stop_;
  absl::Mutex mutex_;
  std::map<int, Folder> folders_;  // By their watch descriptors.
  std::thread reader_;
};

}  // namespace mlrt::server

#endif  // MLRT_SERVER_WRITE_EVENTS_H_
