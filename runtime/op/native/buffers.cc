// The log starts with the number of bytes in its entries. An entry is the old
// bytes, padded to whole words, and then a Trailer.

#include "runtime/op/native/buffers.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace mlrt::internal::native {
namespace {

constexpr int64_t kWord = 8;
constexpr int64_t kLogBytes = 12 << 10;
// An inner loop may write any number of times.
constexpr int64_t kLeastRoomBytes = 4 << 10;

struct Trailer {
  std::byte* address;
  int64_t bytes;
};

Address Plus(Address address, int64_t bytes) {
  return {address.base, address.offset + bytes};
}

}  // namespace

int64_t Buffers::BytesToLog(int64_t bytes) {
  return (bytes + kWord - 1) / kWord * kWord + int64_t{sizeof(Trailer)};
}

int Buffers::Add(Address cell) {
  if (cells_.empty()) {
    log_ = graph_.Reserve(kWord + kLogBytes);
    graph_.Store(DType::kI64, log_, graph_.Constant(0));
  }
  cells_.push_back(cell);
  bases.push_back(graph_.Reload(cell));
  return static_cast<int>(cells_.size()) - 1;
}

Id Buffers::Renew(int buffer) {
  return bases[buffer] = graph_.Reload(cells_[buffer]);
}

void Buffers::Log(Address at, int64_t bytes) {
  bytes_of_a_pass_ += BytesToLog(bytes);
  const Id used = graph_.Reload(log_);
  const Id now_used = graph_.Add(used, BytesToLog(bytes));
  graph_.Guard(graph_.Compare(Condition::kLessEqual, now_used,
                              graph_.Constant(kLogBytes)));
  const Address entry = {graph_.Integer(Op::kAdd, log_.base, used),
                         log_.offset + kWord};
  for (int64_t done = 0, piece = 0; done < bytes; done += piece) {
    piece = std::min<int64_t>(std::bit_floor<uint64_t>(bytes - done), 32);
    const auto copy = [&](auto type) {
      graph_.Store(type, Plus(entry, done), graph_.Load(type, Plus(at, done)));
    };
    piece >= 4 ? copy(VectorType{DType::kF32, static_cast<int>(piece)})
               : copy(piece == 2 ? DType::kU16 : DType::kU8);
  }
  const Address trailer =
      Plus(entry, BytesToLog(bytes) - int64_t{sizeof(Trailer)});
  graph_.Store(DType::kI64, trailer, graph_.Pointer(at));
  graph_.Store(DType::kI64, Plus(trailer, offsetof(Trailer, bytes)),
               graph_.Constant(bytes));
  graph_.Store(DType::kI64, log_, now_used);
}

bool Buffers::IsLogEnough() const { return bytes_of_a_pass_ <= kLogBytes; }

Id Buffers::IsLogLong() {
  const int64_t room = std::max(bytes_of_a_pass_, kLeastRoomBytes);
  return graph_.Compare(Condition::kLess, graph_.Constant(kLogBytes - room),
                        graph_.Reload(log_));
}

void Buffers::Undo(const std::byte* log) {
  int64_t used = 0;
  std::memcpy(&used, log, kWord);
  const std::byte* const entries = log + kWord;
  while (used > 0) {
    Trailer trailer = {};
    std::memcpy(&trailer, entries + used - sizeof(trailer), sizeof(trailer));
    used -= BytesToLog(trailer.bytes);
    std::memcpy(trailer.address, entries + used, trailer.bytes);
  }
}

}  // namespace mlrt::internal::native
