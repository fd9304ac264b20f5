#include "runtime/link/linkage.h"

namespace mlrt::internal {

const LinkedFunction* Linkage::Request(const Role& role) {
  const auto [entry, is_new] = indices_.emplace(role, roles.size());
  if (is_new) {
    roles.push_back(role);
    LinkedFunction& function = program.functions.emplace_back();
    function.source = &program.module.functions[role.function];
    function.index = entry->second;
  }
  return &program.functions[entry->second];
}

}  // namespace mlrt::internal
