#include "compiler/tensorflow/sorted_table.h"

#include <bit>
#include <cstring>

#include "absl/crc/crc32c.h"
#include "compiler/importing/wire.h"
#include "runtime/base/status.h"
#include "snappy.h"

namespace mlrt::internal::tensorflow {
namespace {

constexpr size_t kFooterSize = 48;
constexpr std::string_view kMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr size_t kTrailerSize = 5;  // The kind of compression, and a checksum.
constexpr char kUncompressed = 0;
constexpr char kSnappy = 1;
// Blocks are compressed and keys share their prefixes, so a small file can
// stand for a large table.
constexpr size_t kMostMebibytes = 128;
constexpr size_t kBytesPerEntry = 128;

absl::Status CheckSize(size_t bytes) {
  if (bytes <= kMostMebibytes << 20) return absl::OkStatus();
  return Invalid("unpacked, it is larger than the limit of ", kMostMebibytes,
                 " MiB");
}

absl::Status Corrupt() {
  return Invalid("the file is truncated or corrupt; copy or download it again");
}

uint32_t Fixed32(std::string_view bytes) {
  uint32_t value = 0;
  std::memcpy(&value, bytes.data(), sizeof(value));
  return value;
}

absl::StatusOr<std::string> Decompress(std::string_view bytes) {
  // Checking first keeps a false size from being allocated.
  size_t size = 0;
  if (!snappy::GetUncompressedLength(bytes.data(), bytes.size(), &size))
    return Corrupt();
  MLRT_RETURN_IF_ERROR(CheckSize(size));
  std::string plain;
  if (!snappy::IsValidCompressedBuffer(bytes.data(), bytes.size()) ||
      !snappy::Uncompress(bytes.data(), bytes.size(), &plain)) {
    return Corrupt();
  }
  return plain;
}

// The entries of the block that `handle` locates, which may not begin before
// `end`. Moves `end` past it.
absl::StatusOr<std::string> ReadBlock(std::string_view file,
                                      std::string_view handle, uint64_t& end) {
  uint64_t offset = 0;
  uint64_t size = 0;
  if (!TakeVarint(handle, offset) || !TakeVarint(handle, size) ||
      offset < end || offset > file.size() || size > file.size() ||
      offset + size + kTrailerSize > file.size()) {
    return Corrupt();
  }
  end = offset + size;
  if (MaskedChecksum(file.substr(offset, size + 1)) !=
      Fixed32(file.substr(end + 1))) {
    return Invalid("a block fails its checksum");
  }
  std::string block(file.substr(offset, size));
  if (file[end] == kSnappy) {
    MLRT_ASSIGN_OR_RETURN(block, Decompress(block));
  } else if (file[end] != kUncompressed) {
    return Unsupported("compression of kind ", int{file[end]});
  }
  if (block.size() < 4) return Corrupt();
  // It ends with the offsets of the keys that share no prefix, and their
  // number.
  const uint64_t restart_bytes =
      4 * (uint64_t{Fixed32(block.substr(block.size() - 4))} + 1);
  if (restart_bytes > block.size()) return Corrupt();
  block.resize(block.size() - restart_bytes);
  return block;
}

// Adds the size of the entries to `total`.
absl::Status ReadEntries(std::string_view block, SortedTable& table,
                         size_t& total) {
  std::string key;
  while (!block.empty()) {
    uint64_t shared = 0;
    uint64_t added = 0;
    uint64_t size = 0;
    if (!TakeVarint(block, shared) || !TakeVarint(block, added) ||
        !TakeVarint(block, size) || shared > key.size() ||
        added > block.size() || size > block.size() - added) {
      return Corrupt();
    }
    MLRT_RETURN_IF_ERROR(
        CheckSize(total += kBytesPerEntry + shared + added + size));
    key.resize(shared);
    key += block.substr(0, added);
    table[key] = block.substr(added, size);
    block.remove_prefix(added + size);
  }
  return absl::OkStatus();
}

}  // namespace

uint32_t MaskedChecksum(std::string_view bytes) {
  return std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), 15) +
         0xa282ead8;
}

absl::StatusOr<SortedTable> ReadSortedTable(std::string_view bytes) {
  if (bytes.size() < kFooterSize || !bytes.ends_with(kMagic)) return Corrupt();
  std::string_view footer = bytes.substr(bytes.size() - kFooterSize);
  uint64_t offset = 0;  // The place of the filters comes first.
  uint64_t size = 0;
  if (!TakeVarint(footer, offset) || !TakeVarint(footer, size))
    return Corrupt();
  uint64_t end = 0;
  MLRT_ASSIGN_OR_RETURN(const std::string index, ReadBlock(bytes, footer, end));
  SortedTable blocks;
  size_t total = 0;
  MLRT_RETURN_IF_ERROR(ReadEntries(index, blocks, total));
  SortedTable table;
  end = 0;
  for (const auto& [last_key, handle] : blocks) {
    MLRT_ASSIGN_OR_RETURN(const std::string block,
                          ReadBlock(bytes, handle, end));
    MLRT_RETURN_IF_ERROR(ReadEntries(block, table, total));
  }
  return table;
}

}  // namespace mlrt::internal::tensorflow
