#include "compiler/text/element.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/strip.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

// The masks of a floating-point format's fields.
struct FloatFields {
  explicit FloatFields(DType dtype)
      : sign(uint64_t{1} << (8 * SizeOf(dtype) - 1)),
        fraction((uint64_t{1} << InfoOf(dtype).fraction_bits) - 1),
        exponent(sign - 1 - fraction),
        quiet(fraction / 2 + 1) {}

  uint64_t sign;
  uint64_t fraction;
  uint64_t exponent;
  uint64_t quiet;  // The fraction of the usual NaN.
};

template <typename... Arguments>
std::string ToChars(Arguments... arguments) {
  char buffer[32];
  return {buffer, std::to_chars(buffer, std::end(buffer), arguments...).ptr};
}

// Unlike std::from_chars, refuses text that is left over.
template <typename T, typename... Base>
std::errc FromChars(std::string_view text, T& number, Base... base) {
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, base...);
  return end == text.end() ? error : std::errc::invalid_argument;
}

uint16_t RoundToHalf(DType dtype, double number) {
  return VisitIf<IsHalf>(dtype, [&]<typename T>(T) {
    return std::bit_cast<uint16_t>(static_cast<T>(number));
  });
}

std::string FormatHalf(DType dtype, uint16_t bits) {
  const float number = VisitIf<IsHalf>(dtype, [&]<typename T>(T) {
    return static_cast<float>(std::bit_cast<T>(bits));
  });
  for (int digits = 1;; ++digits) {
    double rounded = 0;
    const std::string text =
        ToChars(number, std::chars_format::general, digits);
    std::from_chars(text.data(), text.data() + text.size(), rounded);
    if (RoundToHalf(dtype, rounded) == bits) return ToChars(rounded);
  }
}

std::string FormatFloat(DType dtype, uint64_t bits) {
  const FloatFields fields(dtype);
  if ((bits & fields.exponent) == fields.exponent) {
    const std::string sign = (bits & fields.sign) != 0 ? "-" : "";
    const uint64_t payload = bits & fields.fraction;
    if (payload == 0) return sign + "inf";
    if (payload == fields.quiet) return sign + "nan";
    return absl::StrCat(sign, "nan:0x", absl::Hex(payload));
  }
  std::string text =
      IsHalf(dtype) ? FormatHalf(dtype, bits)
      : dtype == DType::kF32
          ? ToChars(std::bit_cast<float>(static_cast<uint32_t>(bits)))
          : ToChars(std::bit_cast<double>(bits));
  if (ImpliedDType(text) == DType::kI64) text += ".0";
  return text;
}

std::errc ParseFloat(DType dtype, std::string_view text, uint64_t& bits) {
  const FloatFields fields(dtype);
  std::string_view magnitude = text;
  const uint64_t sign = absl::ConsumePrefix(&magnitude, "-") ? fields.sign : 0;
  if (magnitude == "nan") {
    bits = sign | fields.exponent | fields.quiet;
    return {};
  }
  if (absl::ConsumePrefix(&magnitude, "nan:0x")) {
    uint64_t payload = 0;
    const std::errc error = FromChars(magnitude, payload, 16);
    bits = sign | fields.exponent | payload;
    return payload == 0 || payload > fields.fraction
               ? std::errc::result_out_of_range
               : error;
  }
  if (dtype == DType::kF32) {
    float number = 0;
    const std::errc error = FromChars(text, number);
    bits = std::bit_cast<uint32_t>(number);
    return error;
  }
  double number = 0;
  const std::errc error = FromChars(text, number);
  bits = IsHalf(dtype) ? RoundToHalf(dtype, number)
                       : std::bit_cast<uint64_t>(number);
  const bool overflows =
      std::isfinite(number) && (bits & fields.exponent) == fields.exponent;
  return overflows ? std::errc::result_out_of_range : error;
}

std::errc ParseInteger(DType dtype, std::string_view text, uint64_t& bits) {
  return VisitInteger(dtype, [&]<typename T>(T number) {
    const std::errc error = FromChars(text, number);
    bits = static_cast<std::make_unsigned_t<T>>(number);
    return error;
  });
}

}  // namespace

std::string FormatElement(DType dtype, uint64_t bits) {
  switch (InfoOf(dtype).kind) {
    case DTypeClass::kBool:
      return bits != 0 ? "true" : "false";
    case DTypeClass::kSigned:
    case DTypeClass::kUnsigned:
      return VisitInteger(
          dtype, [&]<typename T>(T) { return ToChars(static_cast<T>(bits)); });
    case DTypeClass::kFloat:
    case DTypeClass::kHalf:
      return FormatFloat(dtype, bits);
  }
  UnexpectedDType(dtype);
}

absl::StatusOr<uint64_t> ParseElement(DType dtype, std::string_view text) {
  uint64_t bits = 0;
  std::errc error = std::errc::invalid_argument;
  switch (InfoOf(dtype).kind) {
    case DTypeClass::kBool:
      if (text == "true" || text == "1") return 1;
      if (text == "false" || text == "0") return 0;
      break;
    case DTypeClass::kSigned:
    case DTypeClass::kUnsigned:
      error = ParseInteger(dtype, text, bits);
      break;
    case DTypeClass::kFloat:
    case DTypeClass::kHalf:
      error = ParseFloat(dtype, text, bits);
  }
  if (error == std::errc()) return bits;
  if (error == std::errc::result_out_of_range) {
    return Invalid(text, " is out of range for ", dtype);
  }
  return Invalid("'", text, "' is not a valid ", dtype);
}

DType ImpliedDType(std::string_view text) {
  if (text == "true" || text == "false") return DType::kBool;
  return text.find_first_not_of("-0123456789") == std::string_view::npos
             ? DType::kI64
             : DType::kF32;
}

}  // namespace mlrt::internal
