#include "api/taps.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"

namespace mlrt::internal {
namespace {

// These only arrange the elements that a loop made, or make room for them.
constexpr std::array<std::string_view, 6> kArrangingOps = {
    "ensure_shape", "list_resize", "list_stack",
    "move_axis",    "reverse",     "transpose"};

bool IsParallelLoop(const Instruction& instruction) {
  return instruction.opcode == Opcode::kPmap ||
         instruction.opcode == Opcode::kAsyncWhile;
}

// Where a parallel loop's body gets the future of carried value `index`. Its
// promise follows.
int FutureParameter(const Instruction& loop, int index) {
  return 2 * index + (loop.opcode == Opcode::kAsyncWhile ? 1 : 0);
}

class TapFinder {
 public:
  explicit TapFinder(const Module& module) : module_(module), symbols_(module) {
    for (int i = 0; i < std::ssize(module.functions); ++i) {
      facts_.push_back(
          {.values = std::vector<Facts>(module.functions[i].values.size())});
    }
    for (int i = 0; i < std::ssize(module.functions); ++i)
      Index(i, module.functions[i].body, nullptr, 0);
  }

  Taps Find() {
    const int entry = symbols_.FunctionIndex(kEntryFunction);
    Taps taps;
    if (!facts_[entry].calls.empty()) return taps;
    CountLoopsAroundFunctions(entry);
    const std::vector<ValueId>& outputs = module_.functions[entry].body.results;
    for (int output = 0; output < std::ssize(outputs); ++output) {
      if (!Follow({entry, outputs[output]})) continue;
      for (const Instruction* tap : found_) taps[tap].push_back(output);
    }
    return taps;
  }

 private:
  using Place = std::pair<int, ValueId>;  // A function, and one of its values.

  struct Facts {
    const Instruction* source = nullptr;  // Null for a parameter or a constant.
    int position = 0;                     // Among results or arguments.
    bool is_argument = false;
    int num_loops = 0;  // Around it, in its function.
    const Region* region = nullptr;
    int num_uses = 0;
    bool is_used_elsewhere = false;     // Than in `region` itself.
    const Instruction* user = nullptr;  // The last.
  };
  struct Call {
    int caller;
    const Instruction* instruction;
    int num_loops;
  };
  struct FunctionFacts {
    std::vector<Facts> values;
    std::vector<Call> calls;  // Of this function.
    std::vector<int> callees;
    int num_loops = -1;  // Around it, if there is just one way to reach it.
  };

  void Index(int function, const Region& region, const Instruction* owner,
             int num_loops) {
    std::vector<Facts>& values = facts_[function].values;
    const auto use = [&](ValueId id, const Instruction* user) {
      ++values[id].num_uses;
      values[id].is_used_elsewhere |= values[id].region != &region;
      values[id].user = user;
    };
    for (int i = 0; i < std::ssize(region.arguments); ++i)
      values[region.arguments[i]] = {owner, i, true, num_loops, &region};
    for (const Instruction& instruction : region.instructions) {
      for (ValueId id : instruction.operands) use(id, &instruction);
      const bool is_loop =
          IsParallelLoop(instruction) ||
          (instruction.opcode == Opcode::kWhile &&
           instruction.attributes.Find(kLoopWithinStep) == nullptr);
      for (const Region& inner : instruction.regions)
        Index(function, inner, &instruction, num_loops + is_loop);
      if (TargetsFunction(instruction.opcode)) {
        const int callee = symbols_.FunctionIndex(instruction.target);
        facts_[callee].calls.push_back(
            {function, &instruction, num_loops + is_loop});
        facts_[function].callees.push_back(callee);
      }
      for (int i = 0; i < std::ssize(instruction.results); ++i) {
        values[instruction.results[i]] = {&instruction, i, false, num_loops,
                                          &region};
      }
    }
    for (ValueId id : region.results) use(id, nullptr);
  }

  void CountLoopsAroundFunctions(int entry) {
    facts_[entry].num_loops = 0;
    for (std::vector<int> work = {entry}; !work.empty();) {
      const FunctionFacts& caller = facts_[work.back()];
      work.pop_back();
      for (int index : caller.callees) {
        FunctionFacts& callee = facts_[index];
        if (callee.calls.size() != 1) continue;
        callee.num_loops = caller.num_loops + callee.calls[0].num_loops;
        work.push_back(index);
      }
    }
  }

  // Leaves the taps of `output` in `found_`. Returns false if anything else
  // makes or changes it.
  bool Follow(Place output) {
    found_.clear();
    seen_.clear();
    Reach(output.first, output.second);
    bool is_understood = true;
    while (!work_.empty()) {
      const Place place = work_.back();
      work_.pop_back();
      is_understood = is_understood && Visit(place.first, place.second);
    }
    return is_understood;
  }

  bool Reach(int function, ValueId id) {
    if (seen_.emplace(function, id).second) work_.emplace_back(function, id);
    return true;
  }

  bool Visit(int function, ValueId id) {
    if (facts_[function].num_loops < 0) return false;
    const ValueInfo& info = module_.functions[function].values[id];
    if (info.is_constant()) return info.constant.num_elements() == 0;
    const Facts& value = facts_[function].values[id];
    if (value.source == nullptr)
      return VisitParameter(function, value.position);
    const Instruction& source = *value.source;
    switch (source.opcode) {
      case Opcode::kOp:
        return VisitOp(function, value);
      case Opcode::kWhile: {
        const int carried = value.position + (value.is_argument ? 0 : 1);
        return carried > 0 && Reach(function, source.operands[carried]) &&
               Reach(function, source.regions[0].results[carried]);
      }
      case Opcode::kIf:
      case Opcode::kCase:
        for (const Region& branch : source.regions)
          Reach(function, branch.results[value.position]);
        return true;
      case Opcode::kAwait:
      case Opcode::kAwaitAll:
        return Reach(function, source.operands[value.position]);
      case Opcode::kCall:
      case Opcode::kAsync: {
        const int callee = symbols_.FunctionIndex(source.target);
        const auto& results = module_.functions[callee].body.results;
        return !results.empty() && Reach(callee, results[value.position]);
      }
      case Opcode::kAsyncWhile:
      case Opcode::kPmap:
        return VisitCarried(function, source, value.position);
      default:
        return false;
    }
  }

  bool VisitOp(int function, const Facts& result) {
    const Instruction& op = *result.source;
    const int num_loops = facts_[function].num_loops + result.num_loops;
    if (op.op->list_role != ListRole::kNone) {
      found_.push_back(&op);
      // Otherwise some path may leave the element out of the output.
      return num_loops == 1 && result.num_uses == 1 &&
             !result.is_used_elsewhere && Reach(function, op.operands[0]);
    }
    // In a loop, each iteration would start the output afresh.
    return num_loops == 0 &&
           (op.IsOp("list_new") ||
            (std::ranges::count(kArrangingOps, op.op->name) != 0 &&
             Reach(function, op.operands[0])));
  }

  bool VisitParameter(int function, int position) {
    if (facts_[function].calls.empty()) return false;
    const auto [caller, call, num_loops] = facts_[function].calls[0];
    if (!IsParallelLoop(*call)) return Reach(caller, call->operands[position]);
    const int carried = (position - FutureParameter(*call, 0)) / 2;
    return carried < std::ssize(call->results) &&
           FutureParameter(*call, carried) == position &&
           VisitCarried(caller, *call, carried);
  }

  bool VisitCarried(int function, const Instruction& loop, int index) {
    const int body = symbols_.FunctionIndex(loop.target);
    const Facts& promise =
        facts_[body]
            .values[module_.functions[body]
                        .body.arguments[FutureParameter(loop, index) + 1]];
    return promise.num_uses == 1 && promise.user != nullptr &&
           (promise.user->opcode == Opcode::kSet ||
            promise.user->opcode == Opcode::kForward) &&
           promise.user->operands.size() == 2 &&
           Reach(body, promise.user->operands[1]) &&
           Reach(function, loop.operands[index + 1]);
  }

  const Module& module_;
  const SymbolTable symbols_;
  std::vector<FunctionFacts> facts_;
  std::vector<Place> work_;
  absl::flat_hash_set<Place> seen_;
  std::vector<const Instruction*> found_;
};

}  // namespace

Taps FindTaps(const Module& module) { return TapFinder(module).Find(); }

}  // namespace mlrt::internal
