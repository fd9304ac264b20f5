// All that the readers of .mlrt and .mlasm need to know of version 1. Nothing
// after them does.

#ifndef MLRT_RUNTIME_BYTECODE_UPGRADE_H_
#define MLRT_RUNTIME_BYTECODE_UPGRADE_H_

#include <string_view>

#include "absl/status/status.h"
#include "runtime/bytecode/module.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {

// The op that version 1 meant by `name`, or null.
const OpDef* FindOpOfVersion1(const OpRegistry& ops, std::string_view name);

// Rewrites an instruction that version 1 spelled in another way. Its operands
// must have their types, but it need not have been verified.
absl::Status UpgradeFromVersion1(const OpRegistry& ops, Function& function,
                                 Instruction& instruction);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BYTECODE_UPGRADE_H_
