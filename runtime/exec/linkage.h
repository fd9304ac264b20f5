#ifndef MLRT_RUNTIME_EXEC_LINKAGE_H_
#define MLRT_RUNTIME_EXEC_LINKAGE_H_

#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "runtime/bytecode/module.h"
#include "runtime/exec/executable.h"

namespace mlrt::internal {

// How a function is entered. It gets code of its own for each way.
struct Role {
  int function;
  int num_invariants = 0;
  int num_flows = 0;  // Of a pmap.
  auto operator<=>(const Role&) const = default;
};

// What the functions of one executable share while they are linked.
class Linkage {
 public:
  Linkage(const SymbolTable& symbols, Executable& executable)
      : symbols(symbols), executable(executable) {}

  // The function's code is made later, if this is the first request.
  const LinkedFunction* Request(const Role& role);
  // Null unless the op packs an operand and that is a constant.
  absl::StatusOr<const PackedConstant*> Pack(const Function& function,
                                             const Instruction& instruction);

  const SymbolTable& symbols;
  Executable& executable;
  std::vector<Role> roles;  // One for each of the executable's functions.

 private:
  struct Packing {
    const Attributes* attributes;
    const Value* constant;
    const PackedConstant* packed;
  };

  std::map<Role, int> indices_;
  absl::flat_hash_map<std::pair<const OpDef*, const void*>,
                      std::vector<Packing>>
      packings_;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_LINKAGE_H_
