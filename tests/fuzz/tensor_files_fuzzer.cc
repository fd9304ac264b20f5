// Reads bytes as the file of values that they begin like, or else as the text
// of --input. What is accepted must read the same once it is written again.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "api/tensor_files/json.h"
#include "api/tensor_files/npy.h"
#include "api/tensor_files/npz.h"
#include "api/tensor_files/tensor_files.h"
#include "zlib.h"

namespace mlrt::tensor_files {
namespace {

constexpr uint64_t kMaxGrowth = 1 << 16;

// One that is named after each element type, and one of each other kind.
std::vector<Port> MakePorts() {
  std::vector<Port> ports = {{.name = "rows", .shape = {{-1, 3}}},
                             {.name = "list", .is_list = true},
                             {.name = "may=be", .is_optional = true}};
  for (int i = 0; i <= static_cast<int>(DType::kBF16); ++i) {
    const auto dtype = static_cast<DType>(i);
    ports.push_back({.name = std::string(Name(dtype)), .dtype = dtype});
  }
  return ports;
}

// A little-endian field, or 0 if it is past the end.
template <typename T>
size_t Field(const std::string& bytes, size_t offset) {
  T field = 0;
  if (offset + sizeof(T) <= bytes.size())
    std::memcpy(&field, &bytes[offset], sizeof(T));
  return field;
}

// Of the stored entries of a zip archive. The offsets are those of its central
// and local headers.
std::string WithTrueChecksums(std::string zip) {
  for (size_t central = 0;
       (central = zip.find("PK\1\2", central + 1)) < zip.size();) {
    const size_t size = Field<uint32_t>(zip, central + 20);
    const size_t local = Field<uint32_t>(zip, central + 42);
    const size_t data = local + 30 + Field<uint16_t>(zip, local + 26) +
                        Field<uint16_t>(zip, local + 28);
    if (central + 46 > zip.size() || data + size > zip.size() ||
        Field<uint16_t>(zip, central + 10) != 0)
      continue;
    const uint32_t checksum =
        crc32(0, reinterpret_cast<const Bytef*>(&zip[data]), size);
    std::memcpy(&zip[central + 16], &checksum, sizeof(checksum));
    std::memcpy(&zip[local + 14], &checksum, sizeof(checksum));
  }
  return zip;
}

std::string ToNpy(const Tensor& tensor) {
  return NpyHeader(tensor).append(static_cast<const char*>(tensor.data()),
                                  tensor.num_bytes());
}

void CheckJsonRoundTrip(const Values& values, Ports ports) {
  const absl::StatusOr<std::string> text = FormatJsonValues(values);
  CHECK_OK(text);
  const absl::StatusOr<Values> again = ParseJsonValues(*text, ports);
  CHECK_OK(again);
  CHECK_EQ(FormatJsonValues(*again).value(), *text);
}

void Read(std::string_view bytes) {
  static const std::vector<Port> ports = MakePorts();
  if (bytes.starts_with('\x93')) {
    const absl::StatusOr<Tensor> array = ParseNpy(bytes, nullptr);
    if (!array.ok()) return;
    const std::string written = ToNpy(*array);
    CHECK(ToNpy(ParseNpy(written, nullptr).value()) == written);
    if (const auto rows = ArrayFor(**FindPort(ports, "list"), *array);
        rows.ok())
      FormatJsonValues({{"list", *rows}}).IgnoreError();
  } else if (bytes.starts_with('P')) {
    const absl::StatusOr<Values> values =
        ParseNpz(WithTrueChecksums(std::string(bytes)), ports, kMaxGrowth);
    if (values.ok()) FormatJsonValues(*values).IgnoreError();
  } else if (const auto values = ParseJsonValues(bytes, ports); values.ok()) {
    CheckJsonRoundTrip(*values, ports);
  } else if (const auto value = ReadAssignment(bytes, ports); value.ok()) {
    CheckJsonRoundTrip({*value}, ports);
  }
}

}  // namespace
}  // namespace mlrt::tensor_files

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  mlrt::tensor_files::Read({reinterpret_cast<const char*>(data), size});
  return 0;
}
