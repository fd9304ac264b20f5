// Replaces each `call` with the function's body, so that the other passes see
// loops whole. It stops at recursion, deep nesting and a limit on growth.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "compiler/passes/analysis.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

// The copies add no more than this to a module, beyond doubling it.
constexpr int64_t kGrowthAllowance = 20'000;
// Leaves room for the regions that later passes add.
constexpr int kDeepestNesting = kMaxRegionDepth / 2;

class Inliner {
 public:
  explicit Inliner(PassContext& context)
      : context_(context),
        symbols_(context.module),
        callees_(context.module.functions.size()) {
    std::vector<std::vector<int>> callers(callees_.size());
    std::vector<int> num_open_calls(callees_.size());
    for (int i = 0; i < std::ssize(callees_); ++i) {
      const Region& body = context.module.functions[i].body;
      callees_[i].size = CountInstructions(body);
      callees_[i].depth = NestingDepth(body);
      allowance_ += callees_[i].size;
      Walk(body, [&](const Instruction& instruction) {
        if (!TargetsFunction(instruction.opcode)) return;
        callers[symbols_.FunctionIndex(instruction.target)].push_back(i);
        ++num_open_calls[i];
      });
    }
    // What never runs out of calls to unfinished functions reaches a recursion.
    std::vector<int> work;
    for (int i = 0; i < std::ssize(callees_); ++i) {
      if (num_open_calls[i] == 0) work.push_back(i);
    }
    while (!work.empty()) {
      const int callee = work.back();
      work.pop_back();
      callees_[callee].is_finite = true;
      for (int caller : callers[callee]) {
        if (--num_open_calls[caller] == 0) work.push_back(caller);
      }
    }
  }

  // Only what the entry reaches, and from the top down, so that a chain of
  // calls is copied once and not once for each link.
  void Run() {
    Reach(symbols_.FunctionIndex(kEntryFunction));
    while (!work_.empty()) {
      Function& function = context_.module.functions[work_.back()];
      work_.pop_back();
      replaced_.clear();
      Expand(function, function.body, 0);
    }
  }

 private:
  struct Callee {
    int64_t size = 0;
    int depth = 0;
    bool is_finite = false;
    bool is_reached = false;
  };

  void Reach(int function) {
    if (!std::exchange(callees_[function].is_reached, true))
      work_.push_back(function);
  }

  void Expand(Function& function, Region& region, int depth) {
    // A stack of what is still to be placed. A call without a target marks the
    // end of a body, and passes its operands on as its results.
    std::vector<Instruction> pending = std::exchange(region.instructions, {});
    std::ranges::reverse(pending);
    while (!pending.empty()) {
      Instruction instruction = std::move(pending.back());
      pending.pop_back();
      Substitute(replaced_, instruction.operands);
      if (instruction.opcode == Opcode::kCall && instruction.target.empty()) {
        for (size_t i = 0; i < instruction.results.size(); ++i) {
          replaced_[instruction.results[i]] = instruction.operands[i];
        }
        continue;
      }
      if (TargetsFunction(instruction.opcode)) {
        const int index = symbols_.FunctionIndex(instruction.target);
        const Callee& callee = callees_[index];
        if (instruction.opcode == Opcode::kCall && callee.is_finite &&
            callee.size < allowance_ &&
            depth + callee.depth <= kDeepestNesting && !callee.is_reached) {
          allowance_ -= callee.size + 1;
          PushBody(context_.module.functions[index], function,
                   std::move(instruction), pending);
          continue;
        }
        Reach(index);
      }
      for (Region& inner : instruction.regions)
        Expand(function, inner, depth + 1);
      region.instructions.push_back(std::move(instruction));
    }
    Substitute(replaced_, region.results);
  }

  void PushBody(const Function& callee, Function& caller, Instruction call,
                std::vector<Instruction>& pending) {
    Cloner cloner(callee, caller);
    for (size_t i = 0; i < call.operands.size(); ++i)
      cloner.Map(callee.body.arguments[i], call.operands[i]);
    std::vector<Instruction> body;
    body.reserve(callee.body.instructions.size());
    for (const Instruction& instruction : callee.body.instructions)
      body.push_back(cloner.Clone(instruction));
    call.target.clear();
    call.operands = cloner.Uses(callee.body.results);
    pending.push_back(std::move(call));
    std::move(body.rbegin(), body.rend(), std::back_inserter(pending));
    context_.changed = true;
  }

  PassContext& context_;
  const SymbolTable symbols_;
  std::vector<Callee> callees_;
  std::vector<int> work_;
  int64_t allowance_ = kGrowthAllowance;
  ValueMap replaced_;
};

}  // namespace

void Inline(PassContext& context) {
  Inliner(context).Run();
  if (context.changed) Compact(context.module);
}

}  // namespace mlrt::internal
