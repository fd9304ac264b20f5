#include "compiler/tensorflow/checkpoint.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "compiler/importing/limits.h"
#include "compiler/tensorflow/protos.h"
#include "compiler/tensorflow/tensorflow.pb.h"
#include "runtime/base/file.h"
#include "runtime/base/status.h"

namespace mlrt::internal::tensorflow {
namespace {

using Slice = BundleEntry::Slice;

// Those of a tensor are compared in pairs.
constexpr int kMostSlices = 10'000;

// A box within a tensor.
struct Box {
  Shape start;
  Shape shape;
};

struct Piece {
  Box box;
  Value elements;
};

Box Overlap(const Box& a, const Box& b) {
  Box both = a;
  for (int axis = 0; axis < a.shape.rank(); ++axis) {
    const int64_t end =
        std::min(a.start[axis] + a.shape[axis], b.start[axis] + b.shape[axis]);
    both.start[axis] = std::max(a.start[axis], b.start[axis]);
    both.shape[axis] = std::max<int64_t>(end - both.start[axis], 0);
  }
  return both;
}

int64_t NumShared(const Box& a, const Box& b) {
  return Overlap(a, b).shape.num_elements();
}

absl::StatusOr<InputFile> OpenPart(const std::string& path) {
  absl::StatusOr<InputFile> file = InputFile::Open(path);
  if (!absl::IsNotFound(file.status())) return file;
  return absl::NotFoundError(
      absl::StrCat(path,
                   " is missing; a SavedModel needs its whole variables "
                   "folder beside saved_model.pb"));
}

// In as many bytes as it needs, with that many leading bits flipped.
void AppendOrdered(int64_t number, std::string& key) {
  int length = 1;
  while (length < 8 && number >= int64_t{1} << (7 * length - 1)) ++length;
  const uint64_t bits =
      number ^ (((uint64_t{1} << length) - 1) << (7 * length));
  while (length > 0) key += static_cast<char>(bits >> (8 * --length));
}

// The key under which a checkpoint stores one slice of a tensor.
std::string SliceKey(std::string_view name, const Slice& slice) {
  std::string key = '\0' + std::string(name) + '\0' + "\1\1" +
                    static_cast<char>(slice.extent_size());
  for (const BundleEntry::Extent& extent : slice.extent()) {
    AppendOrdered(extent.start(), key);
    AppendOrdered(extent.has_length() ? extent.length() : -1, key);
  }
  return key;
}

absl::StatusOr<Slice> ParsePart(std::string_view part, int rank) {
  Slice slice;
  if (part.empty()) {
    for (int axis = 0; axis < rank; ++axis) slice.add_extent();
    return slice;
  }
  for (std::string_view range :
       absl::StrSplit(part.substr(part.rfind(' ') + 1), ':')) {
    BundleEntry::Extent& extent = *slice.add_extent();
    if (range == "-") continue;
    const std::pair<std::string_view, std::string_view> numbers =
        absl::StrSplit(range, ',');
    int64_t start = 0;
    int64_t length = 0;
    if (!absl::SimpleAtoi(numbers.first, &start) ||
        !absl::SimpleAtoi(numbers.second, &length)) {
      return Invalid("'", part, "' is not a slice");
    }
    extent.set_start(start);
    extent.set_length(length);
  }
  return slice;
}

absl::StatusOr<Box> Locate(const Slice& slice, const Shape& whole) {
  if (slice.extent_size() != whole.rank())
    return Invalid("a slice has the wrong rank");
  Box box;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const BundleEntry::Extent& extent = slice.extent(axis);
    const int64_t length = extent.has_length() ? extent.length() : whole[axis];
    if (extent.start() < 0 || length < 0 ||
        length > whole[axis] - extent.start())
      return Invalid("a slice is out of range");
    box.start.push_back(extent.start());
    box.shape.push_back(length);
  }
  return box;
}

// Copies the elements in `shared`, which lies in both pieces. The offsets are
// those of the axes before `axis`.
void Copy(const Box& shared, const Piece& from, Piece& to, int axis = 0,
          int64_t from_offset = 0, int64_t to_offset = 0) {
  const auto advance = [&](int64_t offset, const Box& box) {
    return offset * box.shape[axis] + shared.start[axis] - box.start[axis];
  };
  from_offset = advance(from_offset, from.box);
  to_offset = advance(to_offset, to.box);
  if (axis < shared.shape.rank() - 1) {
    for (int64_t i = 0; i < shared.shape[axis]; ++i)
      Copy(shared, from, to, axis + 1, from_offset + i, to_offset + i);
    return;
  }
  const size_t size = SizeOf(to.elements.dtype());
  std::copy_n(from.elements.data<std::byte>() + from_offset * size,
              shared.shape[axis] * size,
              to.elements.mutable_data<std::byte>() + to_offset * size);
}

// Nothing is allocated for a box until the pieces are known to fill it.
absl::StatusOr<Value> Assemble(DType dtype, const Box& box,
                               const std::vector<Piece>& pieces) {
  int64_t covered = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (NumShared(pieces[i].box, pieces[j].box) > 0)
        return Invalid("its slices in the checkpoint overlap");
    }
    covered += NumShared(pieces[i].box, box);
  }
  if (covered != box.shape.num_elements())
    return Invalid("its slices in the checkpoint do not cover it");
  Piece result = {box};
  MLRT_ASSIGN_OR_RETURN(result.elements,
                        Value::Allocate(dtype, box.shape, nullptr));
  for (const Piece& piece : pieces)
    Copy(Overlap(piece.box, box), piece, result);
  return result.elements;
}

}  // namespace

absl::StatusOr<Checkpoint> Checkpoint::Open(const std::string& prefix) {
  Checkpoint checkpoint;
  checkpoint.prefix_ = prefix;
  MLRT_ASSIGN_OR_RETURN(const InputFile file, OpenPart(prefix + ".index"));
  MLRT_ASSIGN_OR_RETURN(const FileContents index, file.ReadAll());
  absl::StatusOr<SortedTable> entries = ReadSortedTable(index.bytes);
  MLRT_RETURN_IF_ERROR(WithContext(entries.status(), prefix, ".index"));
  checkpoint.entries_ = *std::move(entries);
  BundleHeader header;
  if (!header.ParseFromString(checkpoint.entries_[""]) ||
      header.num_shards() < 1) {
    return Invalid(prefix, ".index has no valid header");
  }
  if (header.endianness() != 0) return Unsupported("a big-endian checkpoint");
  checkpoint.num_shards_ = header.num_shards();
  return checkpoint;
}

absl::Status Checkpoint::FindEntry(std::string_view key,
                                   BundleEntry& entry) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return Invalid("it is not in the checkpoint");
  if (!entry.ParseFromString(found->second))
    return Invalid("its entry in the checkpoint is corrupt");
  return absl::OkStatus();
}

absl::StatusOr<Value> Checkpoint::ReadStored(const BundleEntry& entry) {
  MLRT_ASSIGN_OR_RETURN(const DType dtype, ToDType(entry.dtype()));
  MLRT_ASSIGN_OR_RETURN(const Shape shape, ToShape(entry.shape()));
  const std::string path = absl::StrFormat("%s.data-%05d-of-%05d", prefix_,
                                           entry.shard_id(), num_shards_);
  MLRT_ASSIGN_OR_RETURN(const InputFile file, OpenPart(path));
  if (entry.offset() < 0 || entry.size() < 0 ||
      entry.size() > static_cast<int64_t>(file.size()) - entry.offset()) {
    return Invalid(path, " is truncated; copy or download it again");
  }
  MLRT_RETURN_IF_ERROR(
      WithContext(CheckBytesRead(bytes_read_[entry.shard_id()] += entry.size(),
                                 file.size()),
                  path));
  std::string bytes(entry.size(), '\0');
  MLRT_RETURN_IF_ERROR(file.Read(entry.offset(), absl::MakeSpan(bytes)));
  if (MaskedChecksum(bytes) != entry.crc32c())
    return Invalid("its bytes in ", path, " fail their checksum");
  return TensorOfBytes(dtype, shape, bytes);
}

absl::StatusOr<Value> Checkpoint::Read(std::string_view name,
                                       std::string_view part) {
  BundleEntry entry;
  MLRT_RETURN_IF_ERROR(FindEntry(name, entry));
  if (part.empty() && entry.slices().empty()) return ReadStored(entry);

  MLRT_ASSIGN_OR_RETURN(const DType dtype, ToDType(entry.dtype()));
  MLRT_ASSIGN_OR_RETURN(const Shape whole, ToShape(entry.shape()));
  if (!whole.is_static() || whole.is_scalar())
    return Invalid("shape ", whole, " has no slices");
  if (entry.slices_size() > kMostSlices)
    return Invalid("it has more slices than the limit of ", kMostSlices);
  MLRT_ASSIGN_OR_RETURN(const Slice asked, ParsePart(part, whole.rank()));
  MLRT_ASSIGN_OR_RETURN(const Box wanted, Locate(asked, whole));
  const bool is_sliced = !entry.slices().empty();
  if (!is_sliced) *entry.add_slices() = *ParsePart("", whole.rank());
  std::vector<Piece> pieces;
  for (const Slice& slice : entry.slices()) {
    MLRT_ASSIGN_OR_RETURN(const Box box, Locate(slice, whole));
    if (NumShared(box, wanted) == 0) continue;
    BundleEntry stored;
    MLRT_RETURN_IF_ERROR(FindEntry(
        is_sliced ? SliceKey(name, slice) : std::string(name), stored));
    MLRT_ASSIGN_OR_RETURN(Value elements, ReadStored(stored));
    if (elements.dtype() != dtype || elements.shape() != box.shape)
      return Invalid("a slice of it in the checkpoint has the wrong type");
    pieces.push_back({box, std::move(elements)});
  }
  return Assemble(dtype, wanted, pieces);
}

}  // namespace mlrt::internal::tensorflow
