#include "api/tensor_files/elements.h"

#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace mlrt::tensor_files {
namespace {

static_assert(std::numeric_limits<Number>::digits >= 64);

template <typename Visitor>
auto VisitType(DType dtype, const Visitor& visit) {
  return internal::VisitAny(InfoOf(dtype).dtype, visit);
}

template <typename T>
std::string Shortest(T number) {
  char buffer[32];
  return {buffer, std::to_chars(buffer, std::end(buffer), number).ptr};
}

// JSON readers parse a double and narrow it, and rounding twice can miss.
std::string SpellFloat(float number) {
  const std::string text = Shortest(number);
  double parsed = 0;
  std::from_chars(text.data(), text.data() + text.size(), parsed);
  return static_cast<float>(parsed) == number ? text : Shortest<double>(number);
}

void AppendNested(absl::Span<const int64_t> shape, int64_t row,
                  absl::FunctionRef<std::string(int64_t)> spell,
                  std::optional<int64_t> edge, std::string& text) {
  if (shape.empty()) {
    text += spell(row);
    return;
  }
  text += '[';
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0) text += ", ";
    if (i == edge && shape[0] > 2 * i) {
      text += "..., ";
      i = shape[0] - i;
    }
    AppendNested(shape.subspan(1), row * shape[0] + i, spell, edge, text);
  }
  text += ']';
}

}  // namespace

bool IsFloatingPoint(DType dtype) {
  return VisitType(dtype, []<typename T>(T) { return !std::is_integral_v<T>; });
}

Number ElementAt(const Tensor& tensor, int64_t index) {
  return VisitType(tensor.dtype(), [&]<typename T>(T) {
    return static_cast<Number>(static_cast<const T*>(tensor.data())[index]);
  });
}

bool AppendElement(DType dtype, Number number, std::string& bytes) {
  return VisitType(dtype, [&]<typename T>(T element) {
    if constexpr (std::is_integral_v<T>) {
      if (number != std::trunc(number) ||
          number < std::numeric_limits<T>::min() ||
          number > std::numeric_limits<T>::max()) {
        return false;
      }
    }
    element = static_cast<T>(number);
    bytes.append(reinterpret_cast<const char*>(&element), sizeof(T));
    return std::isfinite(static_cast<Number>(element)) == std::isfinite(number);
  });
}

std::string SpellElement(const Tensor& tensor, int64_t index) {
  const Number number = ElementAt(tensor, index);
  if (tensor.dtype() == DType::kBool) return number != 0 ? "true" : "false";
  if (!IsFloatingPoint(tensor.dtype())) {
    return number < 0 ? Shortest(static_cast<int64_t>(number))
                      : Shortest(static_cast<uint64_t>(number));
  }
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  const std::string text = tensor.dtype() == DType::kF64
                               ? Shortest(static_cast<double>(number))
                               : SpellFloat(static_cast<float>(number));
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string SpellNested(absl::Span<const int64_t> shape,
                        absl::FunctionRef<std::string(int64_t)> spell,
                        std::optional<int64_t> edge) {
  std::string text;
  AppendNested(shape, 0, spell, edge, text);
  return text;
}

std::string SpellType(const Value& value) {
  if (const List* list = std::get_if<List>(&value))
    return absl::StrCat("list of ", list->size());
  const Tensor* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr) return "none";
  if (tensor->shape().empty()) return std::string(Name(tensor->dtype()));
  return absl::StrCat(Name(tensor->dtype()), "[",
                      absl::StrJoin(tensor->shape(), ","), "]");
}

}  // namespace mlrt::tensor_files
