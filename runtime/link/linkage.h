#ifndef MLRT_RUNTIME_LINK_LINKAGE_H_
#define MLRT_RUNTIME_LINK_LINKAGE_H_

#include <map>
#include <vector>

#include "runtime/bytecode/module.h"
#include "runtime/link/linked_program.h"

namespace mlrt::internal {

// How a function is entered. It gets code of its own for each way.
struct Role {
  int function;
  int num_invariants = 0;
  int num_flows = 0;  // Of a pmap.
  auto operator<=>(const Role&) const = default;
};

// What the functions of one program share while they are linked.
class Linkage {
 public:
  Linkage(const SymbolTable& symbols, LinkedProgram& program)
      : symbols(symbols), program(program) {}

  // The function's code is made later, if this is the first request.
  const LinkedFunction* Request(const Role& role);

  const SymbolTable& symbols;
  LinkedProgram& program;
  std::vector<Role> roles;  // One for each of the program's functions.

 private:
  std::map<Role, int> indices_;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LINK_LINKAGE_H_
