#ifndef MLRT_RUNTIME_OP_ATTRIBUTES_H_
#define MLRT_RUNTIME_OP_ATTRIBUTES_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "runtime/value/dtype.h"

namespace mlrt::internal {

// A setting of one instruction. A flag is an integer.
using Attribute =
    std::variant<int64_t, double, std::string, std::vector<int64_t>, DType>;
enum class AttributeKind : uint8_t { kInt, kFloat, kString, kInts, kDType };

// An instruction's attributes, sorted by name.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  void Set(std::string_view name, Attribute value);
  void Erase(std::string_view name);
  const Attribute* Find(std::string_view name) const;
  // The attribute if it is there and is a T, else `fallback`.
  template <typename T>
  T Get(std::string_view name, const T& fallback) const {
    const T* found = std::get_if<T>(Find(name));
    return found != nullptr ? *found : fallback;
  }

  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  friend bool operator==(const Attributes&, const Attributes&) = default;

 private:
  std::vector<Entry> entries_;
};

// An attribute that an op takes.
struct AttributeSpec {
  static AttributeSpec Required(std::string_view name, AttributeKind kind) {
    return {name, kind, true, std::nullopt};
  }
  static AttributeSpec Optional(std::string_view name, AttributeKind kind) {
    return {name, kind, false, std::nullopt};
  }
  static AttributeSpec Default(std::string_view name, Attribute value) {
    const auto kind = static_cast<AttributeKind>(value.index());
    return {name, kind, false, std::move(value)};
  }

  std::string_view name;
  AttributeKind kind;
  bool required;
  std::optional<Attribute> default_value;
};

// Refuses an attribute that is unknown, of the wrong kind or missing.
absl::Status CheckAttributes(const Attributes& attributes,
                             absl::Span<const AttributeSpec> specs);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_OP_ATTRIBUTES_H_
