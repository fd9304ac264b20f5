#ifndef MLRT_RUNTIME_LINK_SCALAR_CODES_H_
#define MLRT_RUNTIME_LINK_SCALAR_CODES_H_

#include <optional>

#include "runtime/bytecode/module.h"
#include "runtime/link/code.h"

namespace mlrt::internal {

// An op on scalars that the interpreter computes itself.
struct ScalarCode {
  Operation operation;
  ValueId a;
  ValueId b;
};

std::optional<ScalarCode> AsScalarCode(const Function& function,
                                       const Instruction& instruction);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LINK_SCALAR_CODES_H_
