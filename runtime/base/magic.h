#ifndef MLRT_RUNTIME_BASE_MAGIC_H_
#define MLRT_RUNTIME_BASE_MAGIC_H_

#include <array>
#include <cstdint>
#include <string_view>

namespace mlrt::internal {

// As in PNG, a transfer that treats the file as text damages these first.
inline constexpr std::array<char, 8> kFileMagic = {'\x89', 'M',  'L',  'R',
                                                   'T',    '\r', '\n', '\x1a'};
inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

// What a file's first bytes say that it is. Protocol buffers have no such mark.
enum class Magic : uint8_t {
  kNone,
  kCompiled,
  kNpy,
  kZip,
  kGzip,
  kHdf5,
  kPickle,
  kTfLite,
  kOrt,
  kJson,
  kUtf16,
  // These two are what a failed download leaves.
  kLfsPointer,
  kWebPage,
};

Magic MagicOf(std::string_view head);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BASE_MAGIC_H_
