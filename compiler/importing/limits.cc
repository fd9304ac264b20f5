#include "compiler/importing/limits.h"

#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

constexpr int64_t kMaxInlinedNodes = 1'000'000;
constexpr int64_t kMaxInlinedMebibytes = 256;
constexpr size_t kMaxValues = 4'000'000;
constexpr uint64_t kMaxReadsOfAFile = 64;
constexpr size_t kLongestName = 512;

}  // namespace

absl::Status InlinedSize::Add(const InlinedSize& other) {
  nodes += other.nodes;
  bytes += other.bytes;
  if (nodes <= kMaxInlinedNodes && bytes <= kMaxInlinedMebibytes << 20)
    return absl::OkStatus();
  return Invalid(
      "the model's functions and loops expand to more than the "
      "limit of ",
      kMaxInlinedNodes, " nodes or ", kMaxInlinedMebibytes, " MiB");
}

absl::Status CheckNumValues(size_t count) {
  if (count <= kMaxValues) return absl::OkStatus();
  return Invalid("the model expands to more than the limit of ", kMaxValues,
                 " values");
}

absl::Status CheckBytesRead(uint64_t bytes_read, uint64_t file_size) {
  if (bytes_read / kMaxReadsOfAFile <= file_size) return absl::OkStatus();
  return Invalid("the tensors in it add up to more than ", kMaxReadsOfAFile,
                 " times its size");
}

std::string Abridged(std::string_view name) {
  if (name.size() <= kLongestName) return std::string(name);
  size_t end = kLongestName;
  while (end > 0 && (name[end] & 0xC0) == 0x80) --end;  // Within a character.
  return absl::StrCat(name.substr(0, end), "...");
}

}  // namespace mlrt::internal
