// Parses the parts of .mlasm text that name no value. Each function starts at
// the lexer's token and leaves it after what it read.

#ifndef MLRT_COMPILER_TEXT_LITERAL_PARSER_H_
#define MLRT_COMPILER_TEXT_LITERAL_PARSER_H_

#include <optional>

#include "absl/status/statusor.h"
#include "compiler/text/fill_allowance.h"
#include "compiler/text/lexer.h"
#include "runtime/op/attributes.h"
#include "runtime/value/type.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

absl::StatusOr<Type> ParseType(Lexer& lexer);

// A tensor. If it is written without a type it takes the element type of
// `expected`, and the shape too if that is static.
absl::StatusOr<Value> ParseLiteral(
    Lexer& lexer, FillAllowance& fills,
    const std::optional<Type>& expected = std::nullopt);

// "{name = value, ...}". An integer is read as a float where `specs` ask for
// one.
absl::StatusOr<Attributes> ParseAttributes(
    Lexer& lexer, absl::Span<const AttributeSpec> specs);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_TEXT_LITERAL_PARSER_H_
