// Values as JSON, which has no types: the program's ports supply them.
//
// A tensor is a number or nested arrays, a list is an array of tensors, and an
// empty optional is null. NaN, Infinity and -Infinity are written as strings,
// and read either so or bare, as Python writes them.

#ifndef MLRT_TOOLS_TENSOR_FILES_JSON_H_
#define MLRT_TOOLS_TENSOR_FILES_JSON_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tools/tensor_files/ports.h"

namespace mlrt::tools {

// Reading takes up to 30 times this much memory.
inline constexpr size_t kLargestJson = size_t{256} << 20;

absl::StatusOr<Value> ParseJsonValue(std::string_view text, const Port& port);

// An object with a member for each value.
absl::StatusOr<Values> ParseJsonValues(std::string_view text, Ports ports);
absl::StatusOr<std::string> FormatJsonValues(const Values& values);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_TENSOR_FILES_JSON_H_
