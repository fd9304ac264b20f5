#include "tests/fuzz/model_files.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "compiler/tensorflow/sorted_table.h"
#include "snappy.h"
#include "tests/fuzz/proto_fields.h"

namespace mlrt::internal {
namespace {

namespace fs = std::filesystem;
using tensorflow::MaskedChecksum;
using Entries = std::vector<std::pair<std::string, std::string>>;

std::string Fixed32(uint32_t number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

// Of two checksums in a BundleEntry, the last counts.
std::string WithChecksum(const std::string& entry,
                         const std::vector<std::string>& shards) {
  const uint64_t shard = LastField(entry, 3).varint;
  const uint64_t offset = LastField(entry, 4).varint;
  const uint64_t size = LastField(entry, 5).varint;
  if (shard >= shards.size() || offset > shards[shard].size()) return entry;
  return entry + "\x35" +
         Fixed32(MaskedChecksum(shards[shard].substr(offset, size)));
}

class TableWriter {
 public:
  explicit TableWriter(bool compresses) : compresses_(compresses) {}

  // Returns the block's handle.
  std::string AddBlock(const Entries& entries) {
    std::string block;
    std::string_view previous;
    for (const auto& [key, value] : entries) {
      const size_t shared =
          std::ranges::mismatch(key, previous).in1 - key.begin();
      for (size_t number : {shared, key.size() - shared, value.size()})
        AppendVarint(number, block);
      block += key.substr(shared) + value;
      previous = key;
    }
    block += Fixed32(0) + Fixed32(1);
    std::string stored = block;
    if (compresses_) snappy::Compress(block.data(), block.size(), &stored);
    std::string handle;
    AppendVarint(file_.size(), handle);
    AppendVarint(stored.size(), handle);
    blocks_.emplace_back(file_.size(), stored.size() + 1);
    file_ += stored + static_cast<char>(compresses_) + Fixed32(0);
    return handle;
  }

  std::string Finish(const Entries& index,
                     const std::vector<std::string>& damages) && {
    std::string footer = AddBlock({});
    footer += AddBlock(index);
    footer.resize(40);
    file_ += footer + "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
    for (const std::string& damage : damages) {
      const std::string bytes = LastField(damage, 2).bytes;
      file_.replace(LastField(damage, 1).varint % file_.size(), bytes.size(),
                    bytes);
    }
    for (const auto& [offset, size] : blocks_) {
      file_.replace(offset + size, 4,
                    Fixed32(MaskedChecksum(file_.substr(offset, size))));
    }
    return std::move(file_);
  }

 private:
  const bool compresses_;
  std::string file_;
  std::vector<std::pair<size_t, size_t>> blocks_;
};

}  // namespace

ScratchFolder::ScratchFolder()
    : path_(fs::temp_directory_path() / "mlrt-fuzz-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) std::abort();
}

ScratchFolder::~ScratchFolder() {
  std::error_code error;
  fs::remove_all(path_, error);
}

std::string ScratchFolder::Write(std::string_view name,
                                 std::string_view bytes) const {
  const fs::path file = fs::path(path_) / name;
  fs::create_directories(file.parent_path());
  if (!(std::ofstream(file, std::ios::binary) << bytes << std::flush))
    std::abort();
  return file;
}

std::string WriteCheckpoint(const ScratchFolder& folder,
                            std::string_view description) {
  const std::vector<std::string> shards = AllBytes(description, kShard);
  for (size_t i = 0; i < shards.size(); ++i) {
    folder.Write(absl::StrFormat("variables/variables.data-%05d-of-%05d", i,
                                 shards.size()),
                 shards[i]);
  }
  std::map<std::string, std::string> sorted;
  for (const std::string& entry : AllBytes(description, kEntry)) {
    sorted[LastField(entry, 1).bytes] =
        WithChecksum(LastField(entry, 2).bytes, shards);
  }
  TableWriter writer(LastField(description, kIsCompressed).varint % 2 == 1);
  const uint64_t per_block = LastField(description, kEntriesPerBlock).varint;
  Entries index;
  Entries block;
  for (const auto& [key, value] : sorted) {
    block.emplace_back(key, value);
    if (block.size() == per_block || key == sorted.rbegin()->first)
      index.emplace_back(key, writer.AddBlock(std::exchange(block, {})));
  }
  const fs::path file = folder.Write(
      "variables/variables.index",
      std::move(writer).Finish(index, AllBytes(description, kDamage)));
  return file.parent_path() / file.stem();
}

}  // namespace mlrt::internal
