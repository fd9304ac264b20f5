#include "runtime/link/liveness.h"

#include <vector>

namespace mlrt::internal {

Liveness::Liveness(const Function& function, const Region& region,
                   const std::vector<ValueId>& owned_on_entry) {
  int index = 0;
  const auto own = [&](const std::vector<ValueId>& ids) {
    for (ValueId id : ids) last_use_[id] = kUnused;
  };
  const auto use = [&](const std::vector<ValueId>& ids) {
    for (ValueId id : ids) {
      if (const auto found = last_use_.find(id); found != last_use_.end())
        found->second = index;
    }
  };
  own(owned_on_entry);
  for (const Instruction& instruction : region.instructions) {
    use(instruction.operands);
    if (!instruction.regions.empty())
      use(captures_[index] = Captures(function, instruction));
    own(instruction.results);
    ++index;
  }
  use(region.results);
}

}  // namespace mlrt::internal
