#include "runtime/base/magic.h"

#include <cstddef>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace mlrt::internal {
namespace {

constexpr struct {
  Magic magic;
  std::string_view bytes;
  size_t offset = 0;
} kMarks[] = {
    {Magic::kCompiled, {kFileMagic.data(), kFileMagic.size()}},
    {Magic::kNpy, kNpyMagic},
    {Magic::kZip, "PK\3\4"},
    {Magic::kGzip, "\x1f\x8b"},
    {Magic::kHdf5, "\x89HDF"},
    {Magic::kPickle, "\x80"},
    {Magic::kTfLite, "TFL3", 4},
    {Magic::kOrt, "ORTM", 4},
    {Magic::kJson, "{"},
    {Magic::kUtf16, "\xFF\xFE"},
    {Magic::kUtf16, "\xFE\xFF"},
    {Magic::kLfsPointer, "version https://git-lfs"},
};

constexpr std::string_view kWebPages[] = {"<!doctype ", "<html", "<?xml ",
                                          "<error>"};

}  // namespace

Magic MagicOf(std::string_view head) {
  for (const auto& [magic, bytes, offset] : kMarks) {
    if (head.size() > offset && head.substr(offset).starts_with(bytes))
      return magic;
  }
  const std::string_view text = absl::StripLeadingAsciiWhitespace(
      absl::StripPrefix(head.substr(0, 1024), kUtf8Mark));
  for (const std::string_view beginning : kWebPages) {
    if (absl::StartsWithIgnoreCase(text, beginning)) return Magic::kWebPage;
  }
  return Magic::kNone;
}

}  // namespace mlrt::internal
