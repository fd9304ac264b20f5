// The names that text and .mlrt files give to values and constants. Both forms
// take them from here, and naming what is already named changes nothing, which
// is why a file survives a trip through text byte for byte.

#ifndef MLRT_COMPILER_IR_NAMING_H_
#define MLRT_COMPILER_IR_NAMING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// A unique name for each value that `function` defines, by ValueId. The first
// value to have a name keeps it. Constants and unused entries get none.
std::vector<std::string> NameValues(const Function& function);

// The distinct constants that a module uses, in the order of their first use.
class ConstantPool {
 public:
  struct Entry {
    Value tensor;
    std::string
        name;  // Unique, or empty if it is small enough to print inline.
  };

  explicit ConstantPool(const Module& module);

  const std::vector<Entry>& entries() const { return entries_; }
  // The entry for a constant that an instruction or a region of the module
  // uses.
  int IndexOf(const ValueInfo& constant) const {
    return indices_.at(&constant);
  }

 private:
  std::vector<Entry> entries_;
  absl::flat_hash_map<const ValueInfo*, int> indices_;
};

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_IR_NAMING_H_
