#ifndef MLRT_API_JSON_STRING_H_
#define MLRT_API_JSON_STRING_H_

#include <string>
#include <string_view>

namespace mlrt::internal {

// `text` as a JSON string, with U+FFFD for any bytes that are not UTF-8. It is
// defined in tuning.cc, so that one file compiles the JSON library.
std::string JsonString(std::string_view text);

}  // namespace mlrt::internal

#endif  // MLRT_API_JSON_STRING_H_
