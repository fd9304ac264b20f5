#ifndef MLRT_RUNTIME_EXEC_LINKER_H_
#define MLRT_RUNTIME_EXEC_LINKER_H_

#include "absl/status/status.h"
#include "runtime/bytecode/module.h"
#include "runtime/exec/executable.h"

namespace mlrt::internal {

// Makes the code of the entry function and of all that it reaches.
// `symbols` is of the executable's module, which is verified.
absl::Status Link(const SymbolTable& symbols, Executable& executable);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_LINKER_H_
