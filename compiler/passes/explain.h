// What became of each of a module's loops.

#ifndef MLRT_COMPILER_PASSES_EXPLAIN_H_
#define MLRT_COMPILER_PASSES_EXPLAIN_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "compiler/passes/pass.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// Gives every loop a name of its own: its location, if it has none.
void NameLoops(Module& module);

std::set<std::string> LoopNames(const Module& module);

// Notes what each loop carries and what it reads from outside, before the
// passes that add values of their own.
void NoteLoopValues(PassContext& context);

// What to call a piece of work in those notes.
std::string NameOf(const Function& function, const Instruction& instruction);
void AddOnce(std::vector<std::string>& names, std::string name);

struct LoopSummary {
  std::string name;
  std::string form;
  std::string window;
  int64_t block_size = 1;
  LoopNotes notes;
};

// In program order. A loop that was copied is shown by its most parallel copy.
std::vector<LoopSummary> SummarizeLoops(const PassContext& context);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_PASSES_EXPLAIN_H_
