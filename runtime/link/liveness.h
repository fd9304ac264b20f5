#ifndef MLRT_RUNTIME_LINK_LIVENESS_H_
#define MLRT_RUNTIME_LINK_LIVENESS_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// Where the values that a region owns are last used. A region owns what it
// defines, and a branch also owns the values that die in its `if`. Only an
// owner may move from a value or drop it.
class Liveness {
 public:
  // `owned_on_entry` includes the region's arguments.
  Liveness(const Function& function, const Region& region,
           const std::vector<ValueId>& owned_on_entry);

  // The index of the instruction that last uses `id`, in itself or in its
  // regions. The region's results are used at the index past the end.
  static constexpr int kUnused = -1;
  static constexpr int kNotOwned = -2;
  int LastUse(ValueId id) const {
    const auto found = last_use_.find(id);
    return found == last_use_.end() ? kNotOwned : found->second;
  }

  // What the regions of instruction `index` read from outside.
  const std::vector<ValueId>& CapturesAt(int index) const {
    return captures_.at(index);
  }

 private:
  absl::flat_hash_map<ValueId, int> last_use_;
  absl::flat_hash_map<int, std::vector<ValueId>> captures_;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LINK_LIVENESS_H_
