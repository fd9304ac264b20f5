#ifndef MLRT_RUNTIME_LINK_PACKINGS_H_
#define MLRT_RUNTIME_LINK_PACKINGS_H_

#include <atomic>
#include <list>
#include <memory>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// A constant operand that an op packs, once. Thread-safe.
class Packing {
 public:
  Packing(const Function& function, const Instruction& instruction)
      : function_(function), instruction_(instruction) {}

  absl::StatusOr<const PackedConstant*> Get();

 private:
  friend class Packings;

  const Function& function_;
  const Instruction& instruction_;
  absl::Mutex mutex_;
  std::shared_ptr<const PackedConstant> packed_;  // Fixed once `is_packed_`.
  std::atomic<bool> is_packed_ = false;
};

// The packings of one module. Instructions that agree in their op, attributes
// and constant share one.
class Packings {
 public:
  // Null unless the op packs an operand and that is a constant.
  absl::StatusOr<Packing*> For(const Function& function,
                               const Instruction& instruction);

 private:
  absl::node_hash_map<std::pair<const OpDef*, const void*>, std::list<Packing>>
      by_op_and_data_;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LINK_PACKINGS_H_
