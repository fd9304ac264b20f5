#include "compiler/text/literal_parser.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "compiler/text/element.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

using Kind = Token::Kind;

bool IsElement(const Token& token) {
  const std::string_view text = absl::StripPrefix(token.text, "-");
  if (token.kind != Kind::kWord || text.empty()) return false;
  return absl::ascii_isdigit(text[0]) || text[0] == '.' || text == "inf" ||
         text.starts_with("nan") || ImpliedDType(text) == DType::kBool;
}

absl::StatusOr<uint64_t> ReadElement(const Lexer& lexer, const Token& token,
                                     DType dtype) {
  absl::StatusOr<uint64_t> bits = ParseElement(dtype, token.text);
  if (!bits.ok()) return lexer.ErrorAt(token, bits.status());
  return bits;
}

absl::StatusOr<int64_t> ParseInt(Lexer& lexer, std::string_view what) {
  if (!IsElement(lexer.token())) return lexer.Expected(what);
  MLRT_ASSIGN_OR_RETURN(const uint64_t bits,
                        ReadElement(lexer, lexer.Take(), DType::kI64));
  return static_cast<int64_t>(bits);
}

// What follows the '[' of a type.
absl::Status ParseShape(Lexer& lexer, Type& type) {
  if (lexer.Is("*") || lexer.Is("!")) {
    type.is_vacant = lexer.Take().text == "!";
    if (!type.is_vacant) type.shape = Shape::Unranked();
    return lexer.Expect("]");
  }
  return lexer.TakeList("]", [&]() -> absl::Status {
    const Token start = lexer.token();
    if (absl::Status fits = CheckRank(type.shape.rank() + 1); !fits.ok()) {
      return lexer.ErrorAt(start, fits);
    }
    int64_t dim = kUnknownDim;
    if (!lexer.TakeIf("?")) {
      if (start.text.starts_with('-'))
        return lexer.Expected("a dimension or '?'");
      MLRT_ASSIGN_OR_RETURN(dim, ParseInt(lexer, "a dimension or '?'"));
    }
    type.shape.push_back(dim);
    if (type.shape.is_within_limit()) return absl::OkStatus();
    return lexer.ErrorAt(start,
                         Invalid("this shape has more than 2^48 elements"));
  });
}

// Elements in nested brackets, or a single one in none.
class Elements {
 public:
  absl::Status Parse(Lexer& lexer, int depth = 0) {
    const Token start = lexer.token();
    const auto ragged = [&] {
      return lexer.ErrorAt(
          start, Invalid("the rows of a tensor must all have the same shape"));
    };
    if (!lexer.TakeIf("[")) {
      if (!IsElement(start)) return lexer.Expected("a value");
      tokens_.push_back(lexer.Take());
      return depth == shape_.rank() ? absl::OkStatus() : ragged();
    }
    if (depth == shape_.rank()) {
      if (!tokens_.empty()) return ragged();
      if (absl::Status fits = CheckRank(depth + 1); !fits.ok())
        return lexer.ErrorAt(start, fits);
      shape_.push_back(kUnknownDim);
    }
    int64_t count = 0;
    MLRT_RETURN_IF_ERROR(lexer.TakeList("]", [&] {
      ++count;
      return Parse(lexer, depth + 1);
    }));
    if (shape_[depth] == kUnknownDim) shape_[depth] = count;
    return shape_[depth] == count ? absl::OkStatus() : ragged();
  }

  const std::vector<Token>& tokens() const { return tokens_; }
  const Shape& shape() const { return shape_; }

  // One float makes them all floats.
  DType implied_dtype() const {
    DType dtype = tokens_.empty() ? DType::kI64 : DType::kBool;
    for (const Token& token : tokens_)
      dtype = std::max(dtype, ImpliedDType(token.text));
    return dtype;
  }

 private:
  std::vector<Token> tokens_;
  Shape shape_;
};

absl::StatusOr<Value> DecodeBase64(DType dtype, const Shape& shape,
                                   std::string_view text) {
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes)) return Invalid("this is not base64");
  const size_t expected = shape.num_elements() * SizeOf(dtype);
  if (bytes.size() != expected) {
    return Invalid(Type::TensorOf(dtype, shape), " takes ", expected,
                   " bytes, but this holds ", bytes.size());
  }
  if (dtype == DType::kBool &&
      std::ranges::any_of(bytes, [](uint8_t byte) { return byte > 1; })) {
    return Invalid("the byte of a bool must be 0 or 1");
  }
  return Value::CopyOf(dtype, shape, bytes.data(), nullptr);
}

// What follows the type of a literal, whose two parts may each be absent.
absl::StatusOr<Value> ParseContents(
    Lexer& lexer, FillAllowance& fills, std::optional<DType> declared_dtype,
    const std::optional<Shape>& declared_shape) {
  const Token start = lexer.token();
  if (lexer.Is("...")) {
    return lexer.ErrorAt(
        start,
        Invalid("these weights were left out when the text was printed"));
  }
  if (lexer.Is(Kind::kString) && declared_dtype) {
    const std::string_view text = lexer.Take().text;
    absl::StatusOr<Value> tensor =
        DecodeBase64(*declared_dtype, declared_shape.value_or(Shape()),
                     text.substr(1, text.size() - 2));
    if (!tensor.ok()) return lexer.ErrorAt(start, tensor.status());
    return tensor;
  }
  Elements elements;
  MLRT_RETURN_IF_ERROR(elements.Parse(lexer));
  const DType dtype = declared_dtype.value_or(elements.implied_dtype());
  const Shape shape = declared_shape.value_or(elements.shape());
  const int64_t count = shape.num_elements();
  const bool is_fill = elements.shape().is_scalar();
  if (!is_fill && elements.shape() != shape &&
      elements.shape() != Shape{count}) {
    return lexer.ErrorAt(
        start, Invalid("elements of shape ", elements.shape(),
                       " do not make a ", Type::TensorOf(dtype, shape)));
  }
  if (is_fill && !fills.TryTake(dtype, count)) {
    return lexer.ErrorAt(
        start, Invalid("literals that repeat one element take more than ",
                       FillAllowance::kMostBytes >> 20,
                       " MiB in all; `expand` makes larger tensors in a run"));
  }
  absl::StatusOr<Value> tensor = Value::Allocate(dtype, shape, nullptr);
  if (!tensor.ok())
    return lexer.ErrorAt(start, Invalid(tensor.status().message()));
  char* bytes = tensor->mutable_data<char>();
  const size_t size = SizeOf(dtype);
  const size_t total = tensor->num_bytes();
  size_t done = 0;
  for (const Token& token : elements.tokens()) {
    MLRT_ASSIGN_OR_RETURN(const uint64_t bits,
                          ReadElement(lexer, token, dtype));
    if (done < total) std::memcpy(bytes + done, &bits, size);
    done += size;
  }
  for (; is_fill && done < total; done *= 2)
    std::memcpy(bytes + done, bytes, std::min(done, total - done));
  return tensor;
}

absl::StatusOr<Attribute> ParseAttribute(Lexer& lexer, bool wants_float) {
  if (lexer.Is(Kind::kString)) {
    MLRT_ASSIGN_OR_RETURN(std::string text,
                          lexer.TakeText(Kind::kString, "a string"));
    return Attribute(std::move(text));
  }
  if (const std::optional<DType> dtype = DTypeNamed(lexer.token().text)) {
    lexer.Take();
    return Attribute(*dtype);
  }
  if (lexer.TakeIf("[")) {
    std::vector<int64_t> ints;
    MLRT_RETURN_IF_ERROR(lexer.TakeList("]", [&]() -> absl::Status {
      MLRT_ASSIGN_OR_RETURN(ints.emplace_back(), ParseInt(lexer, "an integer"));
      return absl::OkStatus();
    }));
    return Attribute(std::move(ints));
  }
  if (!IsElement(lexer.token())) return lexer.Expected("the attribute's value");
  const DType implied = ImpliedDType(lexer.token().text);
  const bool is_float = wants_float || implied == DType::kF32;
  MLRT_ASSIGN_OR_RETURN(
      const uint64_t bits,
      ReadElement(lexer, lexer.Take(), is_float ? DType::kF64 : implied));
  return is_float ? Attribute(std::bit_cast<double>(bits))
                  : Attribute(static_cast<int64_t>(bits));
}

}  // namespace

absl::StatusOr<Type> ParseType(Lexer& lexer) {
  int num_open = 0;
  const auto opens = [&](std::string_view wrapper) {
    if (!lexer.Is(wrapper) || lexer.Peek().text != "<") return false;
    lexer.Take();
    lexer.Take();
    ++num_open;
    return true;
  };
  const Token start = lexer.token();
  Type type;
  if (opens("future")) {
    type = type.AsFuture();
  } else if (opens("promise")) {
    type = type.AsPromise();
  }
  if (!lexer.TakeIf("none")) {
    type.is_optional = opens("optional");
    type.kind = opens("list") ? Type::Kind::kList : Type::Kind::kTensor;
    const std::optional<DType> dtype = DTypeNamed(lexer.token().text);
    if (!dtype) return lexer.Expected("a type");
    lexer.Take();
    type.dtype = *dtype;
    if (lexer.TakeIf("[")) MLRT_RETURN_IF_ERROR(ParseShape(lexer, type));
  }
  for (; num_open > 0; --num_open) MLRT_RETURN_IF_ERROR(lexer.Expect(">"));
  if (type.is_vacant && type.Payload().is_tensor()) {
    return lexer.ErrorAt(
        start, Invalid("only a list or an optional can have the shape [!]"));
  }
  return type;
}

absl::StatusOr<Value> ParseLiteral(Lexer& lexer, FillAllowance& fills,
                                   const std::optional<Type>& expected) {
  const Token start = lexer.token();
  std::optional<DType> dtype = DTypeNamed(start.text);
  std::optional<Shape> shape;
  if (!dtype) {
    if (expected) dtype = expected->dtype;
    if (expected && expected->shape.is_static()) shape = expected->shape;
    return ParseContents(lexer, fills, dtype, shape);
  }
  lexer.Take();
  // A shape touches its element type: "f32[2] 0" is not "f32 [2]".
  if (lexer.token().text.data() == start.text.data() + start.text.size() &&
      lexer.TakeIf("[")) {
    Type type = Type::Scalar(*dtype);
    MLRT_RETURN_IF_ERROR(ParseShape(lexer, type));
    if (type.is_vacant || !type.shape.is_static()) {
      return lexer.ErrorAt(
          start, Invalid("a literal needs a static shape, not ", type));
    }
    shape = type.shape;
  }
  return ParseContents(lexer, fills, dtype, shape);
}

absl::StatusOr<Attributes> ParseAttributes(
    Lexer& lexer, absl::Span<const AttributeSpec> specs) {
  // No instruction takes nearly so many, and each costs a search of the others.
  constexpr int kMaxAttributes = 256;
  Attributes attributes;
  int count = 0;
  MLRT_RETURN_IF_ERROR(lexer.Expect("{"));
  MLRT_RETURN_IF_ERROR(lexer.TakeList("}", [&]() -> absl::Status {
    const Token start = lexer.token();
    MLRT_ASSIGN_OR_RETURN(const std::string name,
                          lexer.TakeText(Kind::kWord, "an attribute's name"));
    if (attributes.Find(name) != nullptr) {
      return lexer.ErrorAt(start,
                           Invalid("attribute '", name, "' is given twice"));
    }
    if (++count > kMaxAttributes) {
      return lexer.ErrorAt(
          start, Invalid("more attributes than the limit of ", kMaxAttributes));
    }
    MLRT_RETURN_IF_ERROR(lexer.Expect("="));
    const auto spec = std::ranges::find(specs, name, &AttributeSpec::name);
    MLRT_ASSIGN_OR_RETURN(
        Attribute value,
        ParseAttribute(
            lexer, spec != specs.end() && spec->kind == AttributeKind::kFloat));
    attributes.Set(name, std::move(value));
    return absl::OkStatus();
  }));
  return attributes;
}

}  // namespace mlrt::internal
