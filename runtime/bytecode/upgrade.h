#ifndef MLRT_RUNTIME_BYTECODE_UPGRADE_H_
#define MLRT_RUNTIME_BYTECODE_UPGRADE_H_

#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// Rewrites what version 1 spelled in another way. Nothing else knows of that
// version. The module need not have been verified.
void UpgradeFromVersion1(Module& module);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BYTECODE_UPGRADE_H_
