#include "runtime/exec/linkage.h"

namespace mlrt::internal {

const LinkedFunction* Linkage::Request(const Role& role) {
  const auto [entry, is_new] = indices_.emplace(role, roles.size());
  if (is_new) {
    roles.push_back(role);
    LinkedFunction& function = executable.functions.emplace_back();
    function.source = &executable.module.functions[role.function];
    function.index = entry->second;
  }
  return &executable.functions[entry->second];
}

}  // namespace mlrt::internal
