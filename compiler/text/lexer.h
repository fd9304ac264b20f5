#ifndef MLRT_COMPILER_TEXT_LEXER_H_
#define MLRT_COMPILER_TEXT_LEXER_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace mlrt::internal {

struct Token {
  enum class Kind {
    kEnd,
    kWord,    // A keyword, an op, a type or a number.
    kString,  // "text"
    kLocal,   // %name
    kGlobal,  // @name
    kPunctuation,
    kInvalid,
  };

  Kind kind = Kind::kEnd;
  std::string_view text;  // As the source spells it.
  size_t line = 1;
  bool starts_line = true;
};

// A cursor over the tokens of .mlasm text. A copy keeps its own place, which is
// how the parser looks ahead and comes back.
class Lexer {
 public:
  Lexer(std::string_view source, std::string_view file_name);

  const Token& token() const { return token_; }
  std::string_view file_name() const { return file_name_; }
  bool Is(Token::Kind kind) const { return token_.kind == kind; }
  bool Is(std::string_view text) const { return token_.text == text; }
  // The token `distance` places after the current one.
  Token Peek(int distance = 1) const;

  // Returns the current token and moves past it.
  Token Take();
  bool TakeIf(std::string_view text);
  absl::Status Expect(std::string_view text);
  // Takes a token of `kind` and returns it without sigil, quotes and escapes.
  absl::StatusOr<std::string> TakeText(Token::Kind kind, std::string_view what);
  // Calls `item` for each of some items between commas, then takes `closer`.
  absl::Status TakeList(std::string_view closer,
                        absl::FunctionRef<absl::Status()> item);

  // Gives `error` a file, a line and a column, and the line with a caret.
  absl::Status ErrorAt(const Token& token, const absl::Status& error) const;
  // "expected WHAT, found ...", at the current token.
  absl::Status Expected(std::string_view what) const;

 private:
  void SkipBlanks();
  Token::Kind Scan();
  bool ScanString();
  void ScanName();

  std::string_view source_;
  std::string_view file_name_;
  size_t next_ = 0;
  Token token_;
};

// A string token that reads back as `text`.
std::string Quote(std::string_view text);
// `name` itself if it needs no quotes.
std::string SpellName(std::string_view name);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_TEXT_LEXER_H_
