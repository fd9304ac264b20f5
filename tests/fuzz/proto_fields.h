// A protocol buffer as a list of fields, whatever its schema.

#ifndef MLRT_TESTS_FUZZ_PROTO_FIELDS_H_
#define MLRT_TESTS_FUZZ_PROTO_FIELDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mlrt::internal {

struct ProtoField {
  uint64_t tag = 0;
  uint64_t varint = 0;
  std::string bytes;  // Of any field but a varint.
};
using ProtoFields = std::vector<ProtoField>;

std::optional<ProtoFields> ParseFields(std::string_view message);
std::string Serialize(const ProtoFields& fields);
void AppendVarint(uint64_t number, std::string& bytes);

// The fields of `message` with this number, as far as it can be parsed at all.
std::vector<std::string> AllBytes(std::string_view message, uint64_t number);
// The last of them, or an empty one.
ProtoField LastField(std::string_view message, uint64_t number);

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_FUZZ_PROTO_FIELDS_H_
