#include "runtime/op/attributes.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "runtime/base/status.h"

namespace mlrt::internal {

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) Set(entry.first, entry.second);
}

void Attributes::Set(std::string_view name, Attribute value) {
  const auto place =
      std::ranges::lower_bound(entries_, name, {}, &Entry::first);
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, name, std::move(value));
  }
}

void Attributes::Erase(std::string_view name) {
  std::erase_if(entries_,
                [&](const Entry& entry) { return entry.first == name; });
}

const Attribute* Attributes::Find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

absl::Status CheckAttributes(const Attributes& attributes,
                             absl::Span<const AttributeSpec> specs) {
  constexpr std::string_view kKindNames[] = {"an integer", "a float",
                                             "a string", "a list of integers",
                                             "an element type"};
  for (const auto& [name, value] : attributes) {
    const auto spec = std::ranges::find(specs, name, &AttributeSpec::name);
    if (spec == specs.end()) return Invalid("unknown attribute '", name, "'");
    const auto expected = static_cast<size_t>(spec->kind);
    if (value.index() != expected) {
      return Invalid("attribute '", name, "' must be ", kKindNames[expected],
                     ", not ", kKindNames[value.index()]);
    }
  }
  for (const AttributeSpec& spec : specs) {
    if (spec.required && attributes.Find(spec.name) == nullptr) {
      return Invalid("attribute '", spec.name, "' is missing");
    }
  }
  return absl::OkStatus();
}

}  // namespace mlrt::internal
