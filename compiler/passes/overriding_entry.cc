#include "compiler/passes/overriding_entry.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

void RenameFunctions(Module& module,
                     absl::FunctionRef<void(std::string& name)> rename) {
  for (Function& function : module.functions) {
    rename(function.name);
    WalkMutable(function.body, [&](Instruction& instruction) {
      if (TargetsFunction(instruction.opcode)) rename(instruction.target);
    });
  }
}

}  // namespace

std::optional<Module> SplitOffOverridingEntry(Module& module) {
  if (SymbolTable(module).FunctionIndex(kOverridingEntry) < 0)
    return std::nullopt;
  Module overriding = module;
  RenameFunctions(overriding, [](std::string& name) {
    if (name == kEntryFunction || name == kOverridingEntry)
      name = name == kEntryFunction ? kOverridingEntry : kEntryFunction;
  });
  Compact(overriding);
  Compact(module);
  return overriding;
}

void JoinOverridingEntry(Module overriding, Module& module) {
  RenameFunctions(overriding, [](std::string& name) {
    name = name == kEntryFunction ? std::string(kOverridingEntry)
                                  : absl::StrCat(kOverridingEntry, ".", name);
  });
  for (Function& function : overriding.functions)
    module.functions.push_back(std::move(function));
}

}  // namespace mlrt::internal
