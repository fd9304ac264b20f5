// Mutates the fields of a protocol buffer. Nearly any change to its plain bytes
// breaks a length, and never gets past the parser.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <map>
#include <random>
#include <string>
#include <utility>

#include "compiler/importing/wire.h"
#include "tests/fuzz/proto_fields.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace mlrt::internal {
namespace {

// The tags of the two messages around a field, which stand for the type of the
// inner one.
using Place = std::pair<uint64_t, uint64_t>;

constexpr size_t kPoolSize = 512;
constexpr int kDeepestLearned = 12;
constexpr int64_t kEdges[] = {INT64_MIN,
                              INT32_MIN,
                              -9,
                              64,
                              255,
                              1000,
                              1 << 16,
                              INT32_MAX,
                              int64_t{1} << 32,
                              int64_t{1} << 48,
                              INT64_MAX};

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::string Run(std::string input) {
    if (Below(8) == 0) Learn(input, {}, 0);
    whole_ = input;
    do {
      if (Below(100) == 0 || !MutateMessage(input, {})) MutateBytes(input);
    } while (Below(3) == 0);
    return input;
  }

 private:
  size_t Below(size_t end) { return random_() % end; }

  // Fields that earlier inputs had at this place, by their tags.
  static std::map<uint64_t, ProtoFields>& Pools(Place place) {
    static auto* const kPools =
        new std::map<Place, std::map<uint64_t, ProtoFields>>;
    return (*kPools)[place];
  }

  void Learn(const std::string& message, Place place, int depth) {
    for (const ProtoField& field :
         ParseFields(message).value_or(ProtoFields())) {
      if (field.tag % 8 == kSizedField && depth < kDeepestLearned)
        Learn(field.bytes, {place.second, field.tag}, depth + 1);
      ProtoFields& pool = Pools(place)[field.tag];
      const auto is_same = [&](const ProtoField& other) {
        return other.varint == field.varint && other.bytes == field.bytes;
      };
      if (pool.size() == kPoolSize) {
        pool[Below(kPoolSize)] = field;
      } else if (std::ranges::none_of(pool, is_same)) {
        pool.push_back(field);
      }
    }
  }

  // Larger fields hold more that can change.
  size_t Pick(const ProtoFields& fields) {
    size_t total = 0;
    for (const ProtoField& field : fields) total += 8 + field.bytes.size();
    size_t i = 0;
    for (size_t left = Below(total); left >= 8 + fields[i].bytes.size(); ++i)
      left -= 8 + fields[i].bytes.size();
    return i;
  }

  // Most often the name of a value, which makes a new edge in a graph.
  std::string SomeLeaf(const std::string& message) {
    ProtoFields fields = ParseFields(message).value_or(ProtoFields());
    std::erase_if(fields, [](const ProtoField& field) {
      return field.tag % 8 != kSizedField;
    });
    return fields.empty() ? message : SomeLeaf(fields[Pick(fields)].bytes);
  }

  int64_t SomeNumber() {
    return Below(4) == 0 ? kEdges[Below(std::size(kEdges))]
                         : static_cast<int64_t>(Below(14)) - 3;
  }

  void MutateBytes(std::string& bytes) {
    const size_t size = bytes.size();
    bytes.resize(size + 16);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()),
                                  size, bytes.size()));
  }

  void MutateLeaf(ProtoField& field) {
    std::string& bytes = field.bytes;
    const int64_t number = SomeNumber();
    const size_t size = bytes.size();
    const size_t width = Below(2) == 0 ? 4 : 8;
    if (field.tag % 8 == kVarintField) {
      field.varint = Below(4) == 0 ? field.varint + Below(5) - 2 : number;
    } else if (size % width == 0 && size > 0 && Below(2) == 0) {
      std::memcpy(&bytes[Below(size / width) * width], &number, width);
    } else if (field.tag % 8 != kSizedField) {
      MutateBytes(bytes);
      bytes.resize(size);
    } else if (Below(2) == 0) {
      bytes = SomeLeaf(whole_);
    } else if (size > 0 && Below(3) == 0) {  // An element of a packed list.
      std::string element;
      AppendVarint(number, element);
      bytes.replace(Below(size), 1, element);
    } else {
      MutateBytes(bytes);
    }
  }

  // Returns false if `message` is not one.
  bool MutateMessage(std::string& message, Place place) {
    ProtoFields fields = ParseFields(message).value_or(ProtoFields());
    if (fields.empty()) return false;
    const auto field = fields.begin() + static_cast<ptrdiff_t>(Pick(fields));
    const auto somewhere =
        fields.begin() + static_cast<ptrdiff_t>(Below(fields.size() + 1));
    auto& pools = Pools(place);
    // The smaller a field, the likelier it is changed as a whole.
    const bool goes_inside =
        field->tag % 8 == kSizedField && Below(24 + field->bytes.size()) >= 12;
    if (!goes_inside ||
        !MutateMessage(field->bytes, {place.second, field->tag})) {
      const size_t choice = Below(10);
      if (choice == 0) {
        fields.erase(field);
      } else if (choice == 1) {
        fields.insert(somewhere, ProtoField(*field));
      } else if (choice <= 3 && !pools.empty()) {
        const ProtoFields& pool =
            std::next(pools.begin(),
                      static_cast<ptrdiff_t>(Below(pools.size())))
                ->second;
        fields.insert(somewhere, pool[Below(pool.size())]);
      } else if (choice <= 6 && pools.contains(field->tag)) {
        const ProtoFields& pool = pools[field->tag];
        *field = pool[Below(pool.size())];
      } else {
        MutateLeaf(*field);
      }
    }
    message = Serialize(fields);
    return true;
  }

  std::minstd_rand random_;
  std::string whole_;
};

}  // namespace
}  // namespace mlrt::internal

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  const std::string mutated = mlrt::internal::Mutator(seed).Run(
      {reinterpret_cast<const char*>(data), size});
  if (mutated.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  std::ranges::copy(mutated, data);
  return mutated.size();
}
