#include "compiler/tensorflow/checkpoint.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "compiler/tensorflow/protos.h"
#include "compiler/tensorflow/tensorflow.pb.h"
#include "runtime/base/status.h"

namespace mlrt::internal::tensorflow {
namespace {

using Slice = BundleEntry::Slice;

// A box within a tensor, and its elements.
struct Piece {
  Shape start;
  Value elements;
};

// In as many bytes as it needs, with that many leading bits flipped.
void AppendOrdered(int64_t number, std::string& key) {
  int length = 1;
  while (length < 8 && number >= int64_t{1} << (7 * length - 1)) ++length;
  const uint64_t bits =
      number ^ (((uint64_t{1} << length) - 1) << (7 * length));
  while (length > 0) key += static_cast<char>(bits >> (8 * --length));
}

// The key under which a checkpoint stores one slice of a tensor.
std::string SliceKey(const std::string& name, const Slice& slice) {
  std::string key =
      '\0' + name + '\0' + "\1\1" + static_cast<char>(slice.extent_size());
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

absl::Status Locate(const Slice& slice, const Shape& whole, Shape& start,
                    Shape& shape) {
  if (slice.extent_size() != whole.rank())
    return Invalid("a slice has the wrong rank");
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const BundleEntry::Extent& extent = slice.extent(axis);
    start.push_back(extent.start());
    shape.push_back(extent.has_length() ? extent.length() : whole[axis]);
    if (start[axis] < 0 || shape[axis] < 0 ||
        shape[axis] > whole[axis] - start[axis]) {
      return Invalid("a slice is out of range");
    }
  }
  return absl::OkStatus();
}

// Copies the elements that two pieces share, and returns their number. The
// offsets are those of the axes before `axis`.
int64_t CopyOverlap(const Piece& from, Piece& to, int axis = 0,
                    int64_t from_offset = 0, int64_t to_offset = 0) {
  const Shape& from_shape = from.elements.shape();
  const Shape& to_shape = to.elements.shape();
  const int64_t first = std::max(from.start[axis], to.start[axis]);
  const int64_t length = std::min(from.start[axis] + from_shape[axis],
                                  to.start[axis] + to_shape[axis]) -
                         first;
  if (length <= 0 || from_shape.num_elements() == 0) return 0;
  from_offset = from_offset * from_shape[axis] + first - from.start[axis];
  to_offset = to_offset * to_shape[axis] + first - to.start[axis];
  if (axis == to_shape.rank() - 1) {
    const size_t size = SizeOf(to.elements.dtype());
    std::copy_n(from.elements.data<std::byte>() + from_offset * size,
                length * size,
                to.elements.mutable_data<std::byte>() + to_offset * size);
    return length;
  }
  int64_t count = 0;
  for (int64_t i = 0; i < length; ++i)
    count += CopyOverlap(from, to, axis + 1, from_offset + i, to_offset + i);
  return count;
}

}  // namespace

absl::StatusOr<Checkpoint> Checkpoint::Open(const std::string& prefix) {
  Checkpoint checkpoint;
  checkpoint.prefix_ = prefix;
  MLRT_ASSIGN_OR_RETURN(const MappedFile index, MapFile(prefix + ".index"));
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
  if (!shards_.contains(entry.shard_id())) {
    MLRT_ASSIGN_OR_RETURN(shards_[entry.shard_id()], MapFile(path));
  }
  const std::string_view shard = shards_[entry.shard_id()].bytes;
  if (entry.offset() < 0 || entry.size() < 0 ||
      entry.size() > std::ssize(shard) - entry.offset()) {
    return Invalid(path, " is truncated");
  }
  const std::string_view bytes = shard.substr(entry.offset(), entry.size());
  if (MaskedChecksum(bytes) != entry.crc32c())
    return Invalid("its bytes in ", path, " fail their checksum");
  return TensorOfBytes(dtype, shape, bytes);
}

absl::StatusOr<Value> Checkpoint::Read(const std::string& name,
                                       std::string_view part) {
  BundleEntry entry;
  MLRT_RETURN_IF_ERROR(FindEntry(name, entry));
  if (part.empty() && entry.slices().empty()) return ReadStored(entry);

  MLRT_ASSIGN_OR_RETURN(const DType dtype, ToDType(entry.dtype()));
  MLRT_ASSIGN_OR_RETURN(const Shape whole, ToShape(entry.shape()));
  if (!whole.is_static() || whole.is_scalar())
    return Invalid("shape ", whole, " has no slices");
  MLRT_ASSIGN_OR_RETURN(const Slice wanted, ParsePart(part, whole.rank()));
  Piece result;
  Shape shape;
  MLRT_RETURN_IF_ERROR(Locate(wanted, whole, result.start, shape));
  MLRT_ASSIGN_OR_RETURN(result.elements,
                        Value::Allocate(dtype, shape, nullptr));
  const bool is_sliced = !entry.slices().empty();
  if (!is_sliced) *entry.add_slices() = *ParsePart("", whole.rank());
  int64_t copied = 0;
  for (const Slice& slice : entry.slices()) {
    Piece piece;
    Shape piece_shape;
    MLRT_RETURN_IF_ERROR(Locate(slice, whole, piece.start, piece_shape));
    BundleEntry stored;
    MLRT_RETURN_IF_ERROR(
        FindEntry(is_sliced ? SliceKey(name, slice) : name, stored));
    MLRT_ASSIGN_OR_RETURN(piece.elements, ReadStored(stored));
    if (piece.elements.dtype() != dtype ||
        piece.elements.shape() != piece_shape) {
      return Invalid("a slice of it in the checkpoint has the wrong type");
    }
    copied += CopyOverlap(piece, result);
  }
  if (copied != shape.num_elements())
    return Invalid("its slices in the checkpoint do not cover it");
  return result.elements;
}

}  // namespace mlrt::internal::tensorflow
