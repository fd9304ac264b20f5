#ifndef MLRT_RUNTIME_LINK_LINKER_H_
#define MLRT_RUNTIME_LINK_LINKER_H_

#include "absl/status/status.h"
#include "runtime/bytecode/module.h"
#include "runtime/link/linked_program.h"

namespace mlrt::internal {

// Makes the code of the entry function and of all that it reaches.
// `symbols` is of the program's module, which is verified.
absl::Status Link(const SymbolTable& symbols, LinkedProgram& program);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LINK_LINKER_H_
