#include "compiler/text/lexer.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

using Kind = Token::Kind;

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
// How much of a line an error shows on each side of the caret. A line of
// weights can run to gigabytes.
constexpr size_t kContextBytes = 100;

bool IsNameChar(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.';
}

bool ContinuesCharacter(char c) { return (c & 0xC0) == 0x80; }

size_t CountCharacters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, ContinuesCharacter);
}

// Tabs become spaces too, so that the caret lines up at any tab width.
std::string BlankControls(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(shown, absl::ascii_iscntrl, ' ');
  return shown;
}

}  // namespace

Lexer::Lexer(std::string_view source, std::string_view file_name)
    : source_(absl::StripPrefix(source, kByteOrderMark)),
      file_name_(file_name) {
  Take();
}

Token Lexer::Peek(int distance) const {
  Lexer ahead = *this;
  for (int i = 0; i < distance; ++i) ahead.Take();
  return ahead.token_;
}

Token Lexer::Take() {
  const Token taken = token_;
  token_.starts_line = next_ == 0;
  SkipBlanks();
  const size_t start = next_;
  token_.kind = Scan();
  token_.text = source_.substr(start, next_ - start);
  return taken;
}

void Lexer::SkipBlanks() {
  while (next_ < source_.size()) {
    if (source_.substr(next_).starts_with("//")) {
      next_ = std::min(source_.find('\n', next_), source_.size());
      continue;
    }
    if (!absl::ascii_isspace(source_[next_])) return;
    if (source_[next_++] == '\n') {
      ++token_.line;
      token_.starts_line = true;
    }
  }
}

Kind Lexer::Scan() {
  const std::string_view rest = source_.substr(next_);
  if (rest.empty()) return Kind::kEnd;
  const char first = rest[0];
  if (first == '"') return ScanString() ? Kind::kString : Kind::kInvalid;
  const size_t start = next_++;
  if (first == '%' || first == '@') {
    if (rest.substr(1).starts_with('"')) {
      if (!ScanString()) return Kind::kInvalid;
    } else {
      ScanName();
    }
    if (next_ == start + 1) return Kind::kInvalid;
    return first == '%' ? Kind::kLocal : Kind::kGlobal;
  }
  if (rest.starts_with("->")) {
    ++next_;
    return Kind::kPunctuation;
  }
  if (IsNameChar(first) || first == '-') {
    ScanName();
    // An exponent's sign and a NaN's payload belong to their number.
    const std::string_view word = rest.substr(0, next_ - start);
    const std::string_view after = rest.substr(word.size());
    const bool has_exponent =
        !absl::ascii_isalpha(first) &&
        absl::ascii_tolower(word.back()) == 'e' &&
        (after.starts_with('+') || after.starts_with('-'));
    if (has_exponent || (word.ends_with("nan") && after.starts_with(":0x"))) {
      ++next_;
      ScanName();
    }
    return Kind::kWord;
  }
  if (std::string_view("(){}[]<>,:=?*!").find(first) !=
      std::string_view::npos) {
    return Kind::kPunctuation;
  }
  while (next_ < source_.size() && ContinuesCharacter(source_[next_])) ++next_;
  return Kind::kInvalid;
}

void Lexer::ScanName() {
  while (next_ < source_.size() && IsNameChar(source_[next_])) ++next_;
}

bool Lexer::ScanString() {
  bool is_escaped = false;
  for (++next_; next_ < source_.size() && source_[next_] != '\n';) {
    const char c = source_[next_++];
    if (c == '"' && !is_escaped) return true;
    is_escaped = c == '\\' && !is_escaped;
  }
  return false;
}

bool Lexer::TakeIf(std::string_view text) {
  if (!Is(text)) return false;
  Take();
  return true;
}

absl::Status Lexer::Expect(std::string_view text) {
  if (TakeIf(text)) return absl::OkStatus();
  return Expected(absl::StrCat("'", text, "'"));
}

absl::StatusOr<std::string> Lexer::TakeText(Kind kind, std::string_view what) {
  if (!Is(kind)) return Expected(what);
  const Token taken = Take();
  std::string_view text = taken.text;
  if (kind == Kind::kLocal || kind == Kind::kGlobal) text.remove_prefix(1);
  if (!text.starts_with('"')) return std::string(text);
  std::string unescaped;
  if (!absl::CUnescape(text.substr(1, text.size() - 2), &unescaped)) {
    return ErrorAt(taken, Invalid("this string has an invalid escape"));
  }
  return unescaped;
}

absl::Status Lexer::TakeList(std::string_view closer,
                             absl::FunctionRef<absl::Status()> item) {
  while (!TakeIf(closer)) {
    MLRT_RETURN_IF_ERROR(item());
    if (!Is(closer) && !TakeIf(",")) {
      return Expected(absl::StrCat("',' or '", closer, "'"));
    }
  }
  return absl::OkStatus();
}

absl::Status Lexer::ErrorAt(const Token& token,
                            const absl::Status& error) const {
  const size_t offset = token.text.data() - source_.data();
  std::string_view before = source_.substr(0, offset);
  before.remove_prefix(before.rfind('\n') + 1);  // Nothing, on the first line.
  const size_t column = CountCharacters(before) + 1;
  before.remove_prefix(before.size() - std::min(before.size(), kContextBytes));
  std::string_view after = source_.substr(offset, kContextBytes);
  after = absl::StripTrailingAsciiWhitespace(after.substr(0, after.find('\n')));
  return absl::Status(
      error.code(),
      absl::StrCat(file_name_, ":", token.line, ":", column, ": ",
                   BlankControls(error.message()), "\n", BlankControls(before),
                   BlankControls(after), "\n",
                   std::string(CountCharacters(before), ' '), "^"));
}

absl::Status Lexer::Expected(std::string_view what) const {
  constexpr size_t kMaxShown = 40;
  std::string found = absl::StrCat(
      "'", absl::Utf8SafeCHexEscape(token_.text.substr(0, kMaxShown)), "'");
  if (Is(Kind::kEnd)) {
    found = "the end of the file";
  } else if (Is(Kind::kInvalid) &&
             token_.text.find('"') != std::string_view::npos) {
    found = "a string that is not closed";
  } else if (Is(Kind::kInvalid) && !absl::ascii_isascii(token_.text[0])) {
    found += ", which is not ASCII";  // It may look just like a space.
  }
  return ErrorAt(token_, Invalid("expected ", what, ", found ", found));
}

std::string Quote(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

std::string SpellName(std::string_view name) {
  const bool is_plain = !name.empty() && std::ranges::all_of(name, IsNameChar);
  return is_plain ? std::string(name) : Quote(name);
}

}  // namespace mlrt::internal
