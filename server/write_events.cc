#include "server/write_events.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <system_error>

#include "absl/time/clock.h"

namespace mlrt::server {

namespace fs = std::filesystem;

WriteEvents::WriteEvents()
    : inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  if (inotify_ < 0 || stop_ < 0) return;
  // A new folder must be watched before its writer has gone quiet.
  reader_ = std::thread([this] {
    pollfd files[] = {{inotify_, POLLIN}, {stop_, POLLIN}};
    while (poll(files, 2, -1) < 0 || files[1].revents == 0) {
      absl::MutexLock lock(mutex_);
      ReadEvents();
    }
  });
}

WriteEvents::~WriteEvents() {
  eventfd_write(stop_, 1);
  if (reader_.joinable()) reader_.join();
  close(stop_);
  close(inotify_);
}

void WriteEvents::Watch(const fs::path& folder, int depth) {
  absl::MutexLock lock(mutex_);
  Add(folder, depth);
}

WriteEvents::History WriteEvents::Of(const fs::path& path) {
  absl::MutexLock lock(mutex_);
  ReadEvents();
  Folder* folder = Add(path.parent_path(), 0);
  return folder == nullptr ? History() : folder->entries[path.filename()];
}

WriteEvents::Folder* WriteEvents::Add(const fs::path& path, int depth) {
  // A folder keeps its descriptor, under whatever name it is added again.
  const int watch =
      inotify_add_watch(inotify_, path.c_str(),
                        IN_ONLYDIR | IN_EXCL_UNLINK | IN_CREATE | IN_DELETE |
                            IN_MOVE | IN_MODIFY | IN_CLOSE_WRITE);
  if (watch < 0) return nullptr;
  Folder& folder = folders_[watch];
  folder.path = path;
  folder.depth = std::max(folder.depth, depth);
  std::error_code error;
  if (depth > 0) {
    for (fs::directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error))
      Add(entry->path(), depth - 1);
  }
  return &folder;
}

void WriteEvents::ReadEvents() {
  alignas(inotify_event) char buffer[4096];
  for (ssize_t size = 0; (size = read(inotify_, buffer, sizeof(buffer))) > 0;) {
    for (const char* next = buffer; next < buffer + size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(next);
      Note(event);
      next += sizeof(event) + event.len;
    }
  }
}

void WriteEvents::Note(const inotify_event& event) {
  if ((event.mask & IN_Q_OVERFLOW) != 0) {
    for (auto& [watch, folder] : folders_) folder.entries.clear();
  }
  if ((event.mask & IN_IGNORED) != 0) folders_.erase(event.wd);
  const auto found = folders_.find(event.wd);
  if (found == folders_.end() || event.len == 0) return;
  Folder& folder = found->second;
  const std::string name = event.name;
  if ((event.mask & IN_MODIFY) != 0) {
    folder.entries[name] = {.is_open = true};
  } else if ((event.mask & IN_CLOSE_WRITE) != 0) {
    folder.entries[name].is_open = false;
    folder.entries[name].closed = absl::Now();
  } else if ((event.mask & IN_MOVED_TO) != 0) {
    folder.entries[name] = {.moved = absl::Now()};
  } else {
    folder.entries.erase(name);
  }
  if ((event.mask & (IN_CREATE | IN_MOVED_TO)) != 0 && folder.depth > 0)
    Add(folder.path / name, folder.depth - 1);
}

}  // namespace mlrt::server
