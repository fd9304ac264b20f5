#ifndef MLRT_KERNELS_BUILTIN_OPS_H_
#define MLRT_KERNELS_BUILTIN_OPS_H_

#include "runtime/op/op_registry.h"

namespace mlrt::internal {

// Every op that mlrt ships.
const OpRegistry& BuiltinOps();

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_BUILTIN_OPS_H_
