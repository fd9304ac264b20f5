#include "compiler/passes/explain.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/passes/analysis.h"
#include "runtime/bytecode/typing.h"

namespace mlrt::internal {
namespace {

bool IsSourceLoop(const Instruction& instruction) {
  return IsLoop(instruction.opcode) &&
         instruction.attributes.Find(kLoopWithinStep) == nullptr;
}

std::string NameOf(const Function& function, ValueId id) {
  const ValueInfo& value = function.values[id];
  return value.name.empty() ? absl::StrCat("an unnamed ", value.type)
                            : value.name;
}

void NoteSerialLoop(const Function& function, const Instruction& loop,
                    LoopNotes& notes) {
  const Region& body = loop.regions[0];
  const std::vector<const Instruction*> sinks = FindSinks(function, loop);
  for (size_t i = 1; i < body.arguments.size(); ++i) {
    if (sinks[i] == nullptr)
      AddOnce(notes.carried, NameOf(function, body.arguments[i]));
  }
  for (ValueId id : Captures(function, loop)) {
    if (!function.values[id].name.empty())
      AddOnce(notes.invariants, function.values[id].name);
  }
  Walk(body, [&](const Instruction& instruction) {
    for (ValueId id : instruction.operands) {
      const ValueInfo& value = function.values[id];
      constexpr int64_t kSmallestWeights = 9;
      if (value.is_constant() && !value.name.empty() &&
          value.constant.num_elements() >= kSmallestWeights) {
        AddOnce(notes.invariants, value.name);
      }
    }
  });
}

void NoteParallelLoop(const Function& body, const Instruction& loop,
                      LoopNotes& notes) {
  const std::vector<ValueId>& parameters = body.body.arguments;
  const int carried = NumCarried(loop);
  for (int i = 0; i < carried; ++i) {
    const std::string name = NameOf(
        body, parameters[2 * i + (loop.opcode == Opcode::kPmap ? 0 : 1)]);
    AddOnce(notes.carried, std::string(absl::StripSuffix(name, ".future")));
  }
  for (size_t i = parameters.size() + 1 + carried - loop.operands.size();
       i < parameters.size(); ++i) {
    AddOnce(notes.invariants, NameOf(body, parameters[i]));
  }
}

// Finds a variable that code assigns, by itself or in what it calls.
class Assignments {
 public:
  explicit Assignments(const Module& module) {
    absl::flat_hash_map<std::string_view, std::vector<std::string_view>>
        callers;
    std::vector<std::string_view> work;
    const auto note = [&](std::string_view function,
                          std::string_view variable) {
      if (by_function_.emplace(function, variable).second)
        work.push_back(function);
    };
    for (const Function& function : module.functions) {
      Walk(function.body, [&](const Instruction& instruction) {
        if (instruction.opcode == Opcode::kAssign)
          note(function.name, instruction.target);
        if (TargetsFunction(instruction.opcode))
          callers[instruction.target].push_back(function.name);
      });
    }
    while (!work.empty()) {
      const std::string_view callee = work.back();
      work.pop_back();
      for (std::string_view caller : callers[callee])
        note(caller, by_function_.at(callee));
    }
  }

  // Empty if there is none.
  std::string_view In(const Instruction& instruction) const {
    if (instruction.opcode == Opcode::kAssign) return instruction.target;
    if (TargetsFunction(instruction.opcode)) {
      const auto found = by_function_.find(instruction.target);
      return found == by_function_.end() ? std::string_view() : found->second;
    }
    for (const Region& region : instruction.regions) {
      for (const Instruction& inner : region.instructions) {
        if (const std::string_view variable = In(inner); !variable.empty())
          return variable;
      }
    }
    return {};
  }

 private:
  absl::flat_hash_map<std::string_view, std::string_view> by_function_;
};

std::string DescribeWindow(const Instruction& loop) {
  if (loop.opcode == Opcode::kWhile) return "1";
  if (const int64_t window =
          loop.attributes.Get<int64_t>(kParallelIterations, 0))
    return absl::StrCat(window);
  const auto most = loop.attributes.Get<int64_t>(kMaxAutoWindow, 0);
  return most == 0 ? "auto" : absl::StrCat("auto, at most ", most);
}

}  // namespace

void NameLoops(Module& module) {
  absl::flat_hash_map<std::string, int> uses;
  for (Function& function : module.functions) {
    // Its loops are copies of the first entry's.
    if (function.name == kOverridingEntry) uses.clear();
    WalkMutable(function.body, [&](Instruction& loop) {
      if (!IsSourceLoop(loop)) return;
      std::string name = loop.attributes.Get<std::string>(kLoopName, "");
      if (name.empty()) name = loop.location.empty() ? "loop" : loop.location;
      std::string unique = name;
      while (!uses.try_emplace(unique, 1).second)
        unique = absl::StrCat(name, "#", ++uses[name]);
      loop.attributes.Set(kLoopName, unique);
    });
  }
}

std::set<std::string> LoopNames(const Module& module) {
  std::set<std::string> names;
  for (const Function& function : module.functions) {
    Walk(function.body, [&](const Instruction& loop) {
      if (IsLoop(loop.opcode))
        names.insert(loop.attributes.Get(kLoopName, loop.location));
    });
  }
  return names;
}

std::string NameOf(const Function& function, const Instruction& instruction) {
  const bool has_name = !instruction.results.empty() &&
                        !function.values[instruction.results[0]].name.empty();
  return absl::StrCat(has_name ? function.values[instruction.results[0]].name
                               : instruction.location,
                      " (", instruction.name(), ")");
}

void AddOnce(std::vector<std::string>& names, std::string name) {
  constexpr size_t kMostNames = 200;
  if (names.size() > kMostNames || std::ranges::count(names, name) != 0) return;
  names.push_back(names.size() < kMostNames ? std::move(name) : "...");
}

void NoteLoopValues(PassContext& context) {
  const SymbolTable symbols(context.module);
  int num_loops = 0;
  for (const Function& function : context.module.functions) {
    Walk(function.body, [&](const Instruction& loop) {
      if (!IsSourceLoop(loop)) return;
      LoopNotes& notes = context.NotesOn(loop);
      if (notes.position == 0) notes.position = ++num_loops;
      if (loop.opcode == Opcode::kWhile)
        return NoteSerialLoop(function, loop, notes);
      NoteParallelLoop(
          context.module.functions[symbols.FunctionIndex(loop.target)], loop,
          notes);
    });
  }
}

std::vector<LoopSummary> SummarizeLoops(const PassContext& context) {
  std::vector<LoopSummary> summaries;
  const Assignments assignments(context.module);
  // For each name, its place and how parallel the copy shown there is.
  absl::flat_hash_map<std::string,
                      std::pair<size_t, std::pair<int64_t, Opcode>>>
      shown;
  for (const Function& function : context.module.functions) {
    Walk(function.body, [&](const Instruction& loop) {
      if (!IsSourceLoop(loop)) return;
      LoopSummary summary = {
          .name = loop.attributes.Get(kLoopName, loop.location),
          .form = std::string(loop.name()),
          .window = DescribeWindow(loop),
          .block_size = loop.attributes.Get<int64_t>(kLoopStep, 1)};
      if (const auto notes = context.notes.find(summary.name);
          notes != context.notes.end())
        summary.notes = notes->second;
      if (loop.opcode == Opcode::kPmap) summary.notes.reason.clear();
      if (const std::string_view variable = assignments.In(loop);
          !variable.empty()) {
        absl::StrAppend(
            &summary.notes.reason, summary.notes.reason.empty() ? "" : "; ",
            "effects on the variable '@", variable, "' keep their order");
      }
      const std::pair rank(summary.block_size, loop.opcode);
      const auto [entry, is_new] =
          shown.try_emplace(summary.name, summaries.size(), rank);
      if (is_new) {
        summaries.push_back(std::move(summary));
      } else if (rank > entry->second.second) {
        entry->second.second = rank;
        summaries[entry->second.first] = std::move(summary);
      }
    });
  }
  std::ranges::stable_sort(summaries, {}, [](const LoopSummary& loop) {
    return loop.notes.position;
  });
  return summaries;
}

}  // namespace mlrt::internal
