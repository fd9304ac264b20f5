// The text of one tensor element. An element is passed as its bits, in the low
// bytes of a word, so that no conversion can disturb a NaN.

#ifndef MLRT_COMPILER_TEXT_ELEMENT_H_
#define MLRT_COMPILER_TEXT_ELEMENT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/value/dtype.h"

namespace mlrt::internal {

// The shortest text that ParseElement() turns into the same bits.
std::string FormatElement(DType dtype, uint64_t bits);

absl::StatusOr<uint64_t> ParseElement(DType dtype, std::string_view text);

// The type of an element that is written without one: bool, i64 or f32.
DType ImpliedDType(std::string_view text);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_TEXT_ELEMENT_H_
