#include "runtime/op/op_registry.h"

#include <string_view>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"

namespace mlrt::internal {

void OpRegistry::Add(OpDef op) {
  const std::string_view name = op.name;
  CHECK(ops_.emplace(name, std::move(op)).second)
      << "two ops are named " << name;
}

const OpDef* OpRegistry::Find(std::string_view name) const {
  const auto found = ops_.find(name);
  return found == ops_.end() ? nullptr : &found->second;
}

const OpDef* OpRegistry::FindHostOp(std::string_view name) const {
  return Find(absl::StrCat(kHostPrefix, name));
}

}  // namespace mlrt::internal
