// Turns the order of effects into dependences on data.
//
// A session's variables change only when a run succeeds, so a variable can be
// read once as the run starts and assigned once as it ends. In between, its
// value is the token that loops carry and branches yield. Iterations then
// overlap except where they really share a variable, and can update it in
// place.
//
// A variable that a function other than the entry touches is left alone, as is
// one that a very wide `case` assigns. The interpreter keeps such effects in
// order by itself.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

// Every branch of a `case` has to yield each variable that any of them assigns.
constexpr size_t kMostBranches = 64;

class Threader {
 public:
  Threader(const SymbolTable& symbols, Function& entry,
           std::vector<bool> is_threaded)
      : symbols_(symbols),
        entry_(entry),
        is_threaded_(std::move(is_threaded)),
        current_(is_threaded_.size()) {}

  void Run() {
    std::vector<Instruction> reads;
    for (int i = 0; i < std::ssize(current_); ++i) {
      if (!is_threaded_[i]) continue;
      current_[i] = NewValue(i);
      reads.push_back({.opcode = Opcode::kRead,
                       .target = variable(i).name,
                       .results = {current_[i]}});
    }
    const ValueIds initial = current_;
    Thread(entry_.body);
    std::vector<Instruction>& code = entry_.body.instructions;
    code.insert(code.begin(), reads.begin(), reads.end());
    for (int i = 0; i < std::ssize(current_); ++i) {
      if (current_[i] == initial[i]) continue;
      code.push_back({.opcode = Opcode::kAssign,
                      .target = variable(i).name,
                      .operands = {current_[i]}});
    }
  }

 private:
  const Variable& variable(int index) const {
    return symbols_.module().variables[index];
  }
  ValueId NewValue(int index) {
    return entry_.AddValue(variable(index).type, "@" + variable(index).name);
  }

  int ThreadedVariableOf(const Instruction& instruction) const {
    const int index = TargetsVariable(instruction.opcode)
                          ? symbols_.VariableIndex(instruction.target)
                          : -1;
    return index >= 0 && is_threaded_[index] ? index : -1;
  }

  void Thread(Region& region) {
    for (Instruction& instruction : std::exchange(region.instructions, {})) {
      Substitute(replaced_, instruction.operands);
      const int index = ThreadedVariableOf(instruction);
      if (index < 0) {
        if (!instruction.regions.empty()) ThreadRegionsOf(instruction);
        region.instructions.push_back(std::move(instruction));
      } else if (instruction.opcode == Opcode::kRead) {
        replaced_[instruction.results[0]] = current_[index];
      } else {
        current_[index] = instruction.operands[0];
      }
    }
    Substitute(replaced_, region.results);
  }

  void ThreadRegionsOf(Instruction& instruction) {
    absl::btree_set<int> assigned;
    for (const Region& region : instruction.regions) {
      Walk(region, [&](const Instruction& inner) {
        if (inner.opcode == Opcode::kAssign)
          assigned.insert(ThreadedVariableOf(inner));
      });
    }
    assigned.erase(-1);
    ValueIds before;
    for (int index : assigned) before.push_back(current_[index]);
    const bool is_loop = instruction.opcode == Opcode::kWhile;
    if (is_loop)
      instruction.operands.insert(instruction.operands.end(), before.begin(),
                                  before.end());
    for (Region& region : instruction.regions) {
      auto start = before.begin();
      for (int index : assigned) {
        current_[index] =
            is_loop ? region.arguments.emplace_back(NewValue(index)) : *start++;
      }
      Thread(region);
      for (int index : assigned) region.results.push_back(current_[index]);
    }
    for (int index : assigned)
      current_[index] = instruction.results.emplace_back(NewValue(index));
  }

  const SymbolTable& symbols_;
  Function& entry_;
  const std::vector<bool> is_threaded_;
  ValueIds current_;  // By variable.
  ValueMap replaced_;
};

}  // namespace

void EffectsIntoData(PassContext& context) {
  const SymbolTable symbols(context.module);
  Function& entry =
      context.module.functions[symbols.FunctionIndex(kEntryFunction)];
  const size_t num_variables = context.module.variables.size();
  std::vector<bool> is_used_in_region(num_variables);
  for (const Instruction& outer : entry.body.instructions) {
    for (const Region& region : outer.regions) {
      Walk(region, [&](const Instruction& instruction) {
        if (TargetsVariable(instruction.opcode)) {
          is_used_in_region[symbols.VariableIndex(instruction.target)] = true;
        }
      });
    }
  }
  std::vector<bool> is_threaded = is_used_in_region;
  bool entry_is_called = false;
  for (const Function& function : context.module.functions) {
    Walk(function.body, [&](const Instruction& instruction) {
      if (TargetsFunction(instruction.opcode) &&
          instruction.target == kEntryFunction) {
        entry_is_called = true;
      } else if (TargetsVariable(instruction.opcode) && &function != &entry) {
        is_threaded[symbols.VariableIndex(instruction.target)] = false;
      }
      if (instruction.regions.size() <= kMostBranches) return;
      for (const Region& branch : instruction.regions) {
        Walk(branch, [&](const Instruction& inner) {
          if (inner.opcode == Opcode::kAssign)
            is_threaded[symbols.VariableIndex(inner.target)] = false;
        });
      }
    });
  }
  if (entry_is_called || std::ranges::count(is_threaded, true) == 0) return;
  Threader(symbols, entry, std::move(is_threaded)).Run();
  context.changed = true;
}

}  // namespace mlrt::internal
