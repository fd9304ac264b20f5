#include "runtime/value/type.h"

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"

namespace mlrt::internal {

Type Type::Of(const Value& value) {
  if (value.is_tensor()) return TensorOf(value.dtype(), value.shape());
  return value.is_list() ? ListOf(value.dtype()) : None();
}

Type Type::Widest() const {
  Type type = *this;
  type.is_vacant = false;
  if (kind != Kind::kNone) type.shape = Shape::Unranked();
  return type;
}

bool Type::Accepts(const Type& other) const {
  // The holder of a promise supplies the value, so the roles are reversed.
  return Join(*this, other) == (is_promise() ? other : *this);
}

std::optional<Type> Type::Join(const Type& a, const Type& b) {
  if (a.kind != b.kind || a.channel != b.channel ||
      a.is_optional != b.is_optional || a.dtype != b.dtype) {
    return std::nullopt;
  }
  if (a.is_vacant) return b;
  if (b.is_vacant) return a;
  Type joined = a;
  joined.shape = Shape::Join(a.shape, b.shape);
  return joined;
}

std::string Type::ToString() const {
  std::string text = "none";
  if (kind != Kind::kNone) {
    text = Name(dtype);
    if (is_vacant) {
      text += "[!]";
    } else if (!shape.is_scalar()) {
      text += shape.ToString();
    }
  }
  if (kind == Kind::kList) text = absl::StrCat("list<", text, ">");
  if (is_optional) text = absl::StrCat("optional<", text, ">");
  if (is_future()) text = absl::StrCat("future<", text, ">");
  if (is_promise()) text = absl::StrCat("promise<", text, ">");
  return text;
}

}  // namespace mlrt::internal
