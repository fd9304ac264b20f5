#include "kernels/builtin_ops.h"

namespace mlrt::internal {

// Each family of ops is a file that defines one of these.
void AddDelayOps(OpRegistry& registry);
void AddMatmulOps(OpRegistry& registry);

const OpRegistry& BuiltinOps() {
  static const OpRegistry* const kRegistry = [] {
    auto* registry = new OpRegistry;
    AddDelayOps(*registry);
    AddMatmulOps(*registry);
    return registry;
  }();
  return *kRegistry;
}

}  // namespace mlrt::internal
