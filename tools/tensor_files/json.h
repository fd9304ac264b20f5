// Values as JSON, which has no types: the program's ports supply them.
//
// A tensor is a number or nested arrays, a list is an array of tensors, and an
// empty optional is null. NaN, Infinity and -Infinity are written as strings,
// and read either so or bare, as Python writes them.

#ifndef MLRT_TOOLS_TENSOR_FILES_JSON_H_
#define MLRT_TOOLS_TENSOR_FILES_JSON_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tools/tensor_files/ports.h"

namespace mlrt::tools {

absl::StatusOr<Value> ParseJsonValue(std::string_view text, const Port& port);

// An object with a member for each value.
absl::StatusOr<Values> ParseJsonValues(std::string_view text, Ports ports);
std::string FormatJsonValues(const Values& values);

// `text` as a JSON string.
std::string QuoteJson(const std::string& text);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_TENSOR_FILES_JSON_H_
