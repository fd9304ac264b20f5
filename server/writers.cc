#include "server/writers.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace mlrt::server {
namespace {

namespace fs = std::filesystem;

// The file, and the folders up to its model's, if it is a SavedModel's
// variable.
constexpr int kRenamedLevels = 5;

struct Times {
  absl::Time written = absl::InfinitePast();
  absl::Time changed = absl::InfinitePast();  // A rename counts too.
  absl::Time created = absl::InfinitePast();  // If the file system knows.
};

Times TimesOf(const fs::path& path) {
  struct statx info = {};
  if (statx(AT_FDCWD, path.c_str(), 0, STATX_MTIME | STATX_CTIME | STATX_BTIME,
            &info) != 0)
    return {};
  const auto time = [](const statx_timestamp& stamp) {
    return absl::FromUnixSeconds(stamp.tv_sec) +
           absl::Nanoseconds(stamp.tv_nsec);
  };
  return {time(info.stx_mtime), time(info.stx_ctime),
          (info.stx_mask & STATX_BTIME) != 0 ? time(info.stx_btime)
                                             : absl::InfinitePast()};
}

// Without O_NONBLOCK, this could wait for a pipe or for another's lease.
int OpenToAsk(const fs::path& file) {
  return open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

// Elsewhere a lease says nothing of other machines, or as on NFS is refused as
// though there were a writer.
bool IsOnLocalDisk(int file) {
  constexpr uint32_t kXfs = 0x58465342;
  constexpr uint32_t kZfs = 0x2fc12fc1;
  constexpr uint32_t kLocal[] = {BTRFS_SUPER_MAGIC,
                                 EXT4_SUPER_MAGIC,
                                 F2FS_SUPER_MAGIC,
                                 OVERLAYFS_SUPER_MAGIC,
                                 RAMFS_MAGIC,
                                 SQUASHFS_MAGIC,
                                 TMPFS_MAGIC,
                                 kXfs,
                                 kZfs};
  struct statfs info = {};
  return fstatfs(file, &info) == 0 &&
         std::ranges::count(kLocal, static_cast<uint32_t>(info.f_type)) > 0;
}

// Whether fallocate() has reserved a part that nothing has filled. SEEK_HOLE
// misses that once the part has been read.
bool HasUnwrittenExtent(int file, uint64_t size, uint32_t flags) {
  constexpr int kExtents = 64;
  alignas(fiemap) char
      buffer[sizeof(fiemap) + kExtents * sizeof(fiemap_extent)] = {};
  auto* map = reinterpret_cast<fiemap*>(buffer);
  for (uint64_t start = 0; start < size;) {
    map->fm_start = start;
    map->fm_length = size - start;
    map->fm_flags = flags;
    map->fm_extent_count = kExtents;
    if (ioctl(file, FS_IOC_FIEMAP, map) != 0 || map->fm_mapped_extents == 0)
      break;
    for (uint32_t i = 0; i < map->fm_mapped_extents; ++i) {
      const fiemap_extent& extent = map->fm_extents[i];
      if ((extent.fe_flags & FIEMAP_EXTENT_UNWRITTEN) != 0) return true;
      start = extent.fe_logical + extent.fe_length;
    }
  }
  return false;
}

enum class Holes : uint8_t {
  kNone,
  kInside,    // As a sparse copy of zeros has too.
  kReserved,  // The length was set first.
};

Holes HolesIn(const fs::path& path) {
  const int file = OpenToAsk(path);
  if (file < 0) return Holes::kNone;
  const absl::Cleanup close_file = [&] { close(file); };
  const off_t size = lseek(file, 0, SEEK_END);
  if (size <= 0) return Holes::kNone;
  // An extent stays unwritten until its data has reached the disk.
  if ((lseek(file, size - 1, SEEK_DATA) < 0 && errno == ENXIO) ||
      (HasUnwrittenExtent(file, size, 0) &&
       HasUnwrittenExtent(file, size, FIEMAP_FLAG_SYNC)))
    return Holes::kReserved;
  const off_t hole = lseek(file, 0, SEEK_HOLE);
  return hole >= 0 && hole < size ? Holes::kInside : Holes::kNone;
}

}  // namespace

std::optional<bool> HasWriter(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return false;
  const int file = OpenToAsk(path);
  // A file server holds a write lease for its client. Other errors are for the
  // load to report.
  if (file < 0) return errno == EWOULDBLOCK;
  // This ends the lease at once, so that it holds up no writer.
  const absl::Cleanup close_file = [&] { close(file); };
  if (!IsOnLocalDisk(file)) return std::nullopt;
  if (fcntl(file, F_SETLEASE, F_RDLCK) == 0) return false;
  return errno == EAGAIN ? std::optional(true) : std::nullopt;
}

absl::Duration AgeOf(const fs::path& file) {
  return absl::Now() - TimesOf(file).changed;
}

// Tools end by renaming a file or its folder, or by giving it its source's
// time. Where no event was seen, only the times hint at a rename, and a change
// of mode looks the same. That does not count for a file with holes while we
// watch.
bool Writers::WasPutInPlace(const fs::path& file, bool has_holes) {
  const Times own = TimesOf(file);
  if (own.written < own.created) return true;
  fs::path path = file;
  for (int level = 0; level < kRenamedLevels && path.has_filename(); ++level) {
    const Times times = TimesOf(path);
    const bool may_be_renamed =
        times.changed != times.written && times.changed >= own.changed;
    if (events_.Of(path).moved >= std::min(own.written, own.changed) ||
        (may_be_renamed && (!has_holes || times.changed < started_)))
      return true;
    path = path.parent_path();
  }
  return false;
}

absl::Status Writers::CheckFinished(const fs::path& path, bool may_hide_holes,
                                    absl::Duration waited) {
  std::error_code error;
  const fs::path file = fs::canonical(path, error);
  if (error) return absl::OkStatus();  // The load says what is wrong.
  const auto unfinished = [&](const auto&... why) {
    return absl::UnavailableError(absl::StrCat(path.string(), " ", why...));
  };
  const WriteEvents::History history = events_.Of(file);
  const std::optional<bool> has_writer = HasWriter(file);
  if (has_writer.value_or(history.is_open))
    return unfinished("is open for writing");
  const bool is_closed =
      has_writer.has_value() || history.closed >= TimesOf(file).written;
  const Holes holes = may_hide_holes ? HolesIn(file) : Holes::kNone;
  if ((is_closed && holes == Holes::kNone) ||
      WasPutInPlace(file, holes != Holes::kNone))
    return absl::OkStatus();
  // A download over several connections leaves holes inside when it stalls.
  if (holes == Holes::kReserved ||
      (holes == Holes::kInside && TimesOf(file).changed >= started_)) {
    return unfinished(
        "has its full length, but a part was never written; if that part is "
        "meant to be zeros, rename the file into place");
  }
  // The file's clock may be another machine's, and ahead of ours.
  if (std::max(AgeOf(file), waited) >= settle_time_) return absl::OkStatus();
  return unfinished(is_closed ? "has holes" : "may be open for writing",
                    ", so it must stay unchanged for --settle-time, which is ",
                    absl::FormatDuration(settle_time_));
}

}  // namespace mlrt::server
