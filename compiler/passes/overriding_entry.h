// The passes know one entry, so they see a module that has two as two modules.

#ifndef MLRT_COMPILER_PASSES_OVERRIDING_ENTRY_H_
#define MLRT_COMPILER_PASSES_OVERRIDING_ENTRY_H_

#include <optional>

#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// Takes the overriding entry out of `module`, as the entry of a module of its
// own, with copies of what it calls.
std::optional<Module> SplitOffOverridingEntry(Module& module);
// Puts it back.
void JoinOverridingEntry(Module overriding, Module& module);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_PASSES_OVERRIDING_ENTRY_H_
