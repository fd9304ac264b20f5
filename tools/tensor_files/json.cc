#include "tools/tensor_files/json.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "nlohmann/json.hpp"
#include "runtime/base/json.h"
#include "runtime/base/status.h"
#include "tools/tensor_files/elements.h"

namespace mlrt::tools {
namespace {

using internal::DescribeJson;
using internal::Invalid;
using internal::Json;
using internal::WithContext;

// They take no memory in a tensor, so nothing else bounds their text.
constexpr int64_t kMostEmptyRows = 1 << 20;

constexpr std::pair<std::string_view, Number> kNonFinite[] = {
    {"NaN", std::numeric_limits<Number>::quiet_NaN()},
    {"Infinity", std::numeric_limits<Number>::infinity()},
    {"-Infinity", -std::numeric_limits<Number>::infinity()}};

// Python's json module writes these bare, which a strict parser refuses.
std::string QuoteNonFinite(std::string_view text) {
  std::string quoted;
  bool in_string = false;
  while (!text.empty()) {
    const auto* word = std::ranges::find_if(kNonFinite, [&](const auto& entry) {
      return text.starts_with(entry.first);
    });
    if (!in_string && word != std::end(kNonFinite)) {
      absl::StrAppend(&quoted, "\"", word->first, "\"");
      text.remove_prefix(word->first.size());
      continue;
    }
    if (text[0] == '"') in_string = !in_string;
    const std::string_view piece = text.substr(0, text[0] == '\\' ? 2 : 1);
    quoted += piece;
    text.remove_prefix(piece.size());
  }
  return quoted;
}

absl::StatusOr<Json> Parse(std::string_view text) {
  if (text.size() > kLargestJson) {
    return Invalid("JSON holds at most ", kLargestJson >> 20,
                   " MiB of values; use a .npz file");
  }
  return internal::ParseJson(QuoteNonFinite(text));
}

std::optional<Number> NumberIn(const Json& json, DType dtype) {
  if (json.is_boolean() && dtype == DType::kBool)
    return json.get<bool>() ? 1 : 0;
  if (json.is_number_unsigned()) return json.get<uint64_t>();
  if (json.is_number_integer()) return json.get<int64_t>();
  // From 2^53 on, a float may not be the integer that was written.
  if (json.is_number_float() &&
      (IsFloatingPoint(dtype) || std::abs(json.get<double>()) < 0x1p53))
    return json.get<double>();
  for (const auto& [word, number] : kNonFinite) {
    if (json.is_string() && json.get_ref<const std::string&>() == word)
      return number;
  }
  return std::nullopt;
}

absl::Status AppendElements(const Json& json, DType dtype,
                            absl::Span<const int64_t> shape,
                            std::string& bytes) {
  if (shape.empty() ? json.is_array()
                    : !json.is_array() || json.size() != shape[0]) {
    return Invalid("its rows differ in shape");
  }
  if (shape.empty()) {
    const std::optional<Number> number = NumberIn(json, dtype);
    if (number && AppendElement(dtype, *number, bytes)) return absl::OkStatus();
    return Invalid(DescribeJson(json), " is not a valid ", Name(dtype));
  }
  for (const Json& row : json)
    MLRT_RETURN_IF_ERROR(AppendElements(row, dtype, shape.subspan(1), bytes));
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ToTensor(const Json& json, const Port& port) {
  std::vector<int64_t> shape;
  for (const Json* row = &json; row->is_array(); row = &row->front()) {
    shape.push_back(std::ssize(*row));
    if (row->empty()) break;
  }
  std::string bytes;
  MLRT_RETURN_IF_ERROR(AppendElements(json, port.dtype, shape, bytes));
  // Nothing inside an empty array says what its further dimensions are.
  while (bytes.empty() && port.shape && shape.size() < port.shape->size()) {
    shape.push_back(std::max<int64_t>((*port.shape)[shape.size()], 0));
  }
  return Tensor::Copy(port.dtype, shape, bytes.data());
}

absl::StatusOr<Value> ToValue(const Json& json, const Port& port) {
  if (json.is_null() && port.is_optional) return Value();
  if (!port.is_list) return ToTensor(json, port);
  if (!json.is_array()) return Invalid(DescribeJson(json), " is not an array");
  List list;
  for (const Json& element : json) {
    const absl::StatusOr<Tensor> tensor = ToTensor(element, port);
    if (!tensor.ok())
      return WithContext(tensor.status(), "element ", list.size());
    list.push_back(*tensor);
  }
  return list;
}

absl::StatusOr<Value> NamingPort(absl::StatusOr<Value> value,
                                 const Port& port) {
  if (value.ok()) return value;
  return WithContext(value.status(), "'", port.name, "' must be ", port.type);
}

std::string FormatTensor(const Tensor& tensor) {
  return SpellNested(tensor.shape(), [&](int64_t index) {
    const std::string text = SpellElement(tensor, index);
    return std::isfinite(ElementAt(tensor, index))
               ? text
               : absl::StrCat("\"", text, "\"");
  });
}

// How many times its text has "[]".
int64_t CountEmptyRows(const Tensor& tensor) {
  int64_t rows = 1;
  for (const int64_t dim : tensor.shape()) {
    if (dim == 0) return rows;
    rows *= dim;
  }
  return 0;
}

bool HasTooManyEmptyRows(const Value& value) {
  const Tensor* tensor = std::get_if<Tensor>(&value);
  if (tensor != nullptr) return CountEmptyRows(*tensor) > kMostEmptyRows;
  const List* list = std::get_if<List>(&value);
  int64_t rows = 0;
  return list != nullptr && std::ranges::any_of(*list, [&](const Tensor& each) {
           return (rows += CountEmptyRows(each)) > kMostEmptyRows;
         });
}

std::string FormatValue(const Value& value) {
  if (const Tensor* tensor = std::get_if<Tensor>(&value))
    return FormatTensor(*tensor);
  const List* list = std::get_if<List>(&value);
  if (list == nullptr) return "null";
  return SpellNested({std::ssize(*list)}, [&](int64_t index) {
    return FormatTensor((*list)[index]);
  });
}

}  // namespace

absl::StatusOr<Value> ParseJsonValue(std::string_view text, const Port& port) {
  const absl::StatusOr<Json> json = Parse(text);
  return NamingPort(json.ok() ? ToValue(*json, port) : json.status(), port);
}

absl::StatusOr<Values> ParseJsonValues(std::string_view text, Ports ports) {
  MLRT_ASSIGN_OR_RETURN(const Json object, Parse(text));
  if (!object.is_object())
    return Invalid("expected a JSON object of values by name, found ",
                   DescribeJson(object));
  Values values;
  for (const auto& member : object.items()) {
    MLRT_ASSIGN_OR_RETURN(const Port* port, FindPort(ports, member.key()));
    MLRT_ASSIGN_OR_RETURN(Value value,
                          NamingPort(ToValue(member.value(), *port), *port));
    values.push_back({port->name, std::move(value)});
  }
  return values;
}

absl::StatusOr<std::string> FormatJsonValues(const Values& values) {
  std::string text = "{";
  for (const auto& [name, value] : values) {
    if (HasTooManyEmptyRows(value)) {
      return Invalid("'", name, "' has more than ", kMostEmptyRows,
                     " empty rows, too many for JSON; use a .npz file");
    }
    absl::StrAppend(&text, text.size() > 1 ? ",\n  " : "\n  ",
                    internal::JsonString(name), ": ", FormatValue(value));
  }
  text += "\n}\n";
  return text;
}

}  // namespace mlrt::tools
