// The JSON files that users write: tuning files and configs.

#ifndef MLRT_RUNTIME_BASE_JSON_H_
#define MLRT_RUNTIME_BASE_JSON_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"

namespace mlrt::internal {

using Json = nlohmann::json;

inline constexpr int kMaxJsonDepth = 32;

// Bad syntax is an error that gives its line and column. A key that an object
// has twice is an error too, and so is nesting past kMaxJsonDepth.
absl::StatusOr<Json> ParseJson(std::string_view text);

// For a message: "an array", "an object", or the start of a scalar's text.
std::string DescribeJson(const Json& json);

// `text` as a JSON string, with U+FFFD for any bytes that are not UTF-8.
std::string JsonString(std::string_view text);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BASE_JSON_H_
