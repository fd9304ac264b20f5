// Finds what a loop never changes, and moves work on it out of the loop.
//
// A carried value that the body passes on in its own place, or sets to what it
// started as, is read from outside instead. Hoisted work that might fail, or is
// costly, runs only if the loop is entered.

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/passes/analysis.h"
#include "compiler/passes/cost.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

// Work this cheap is done even for a loop that is not entered.
constexpr double kMostUnguardedNanos = 200;

class Hoister {
 public:
  Hoister(PassContext& context, const SymbolTable& symbols, Function& function)
      : context_(context), function_(function), costs_(symbols) {}

  bool Rewrite(Instruction& loop, Builder& builder) {
    if (loop.opcode != Opcode::kWhile) return false;
    const bool dropped = DropUnchangedCarried(loop);
    const bool is_entered = ConstantInt(function_, loop.operands[0]) == 1;
    Region& body = loop.regions[0];
    ValueSet varying(body.arguments.begin(), body.arguments.end());
    ValueSet is_guarded;
    Region guarded;
    // A failure is named by its iterations, so it must not overtake one in an
    // inner loop.
    bool may_hoist_failures = function_.type(loop.operands[0]).is_scalar();
    bool hoisted_any = false;
    for (Instruction& instruction : std::exchange(body.instructions, {})) {
      const ValueIds reads = Reads(function_, instruction);
      const auto reads_any = [&](const ValueSet& set) {
        return std::ranges::any_of(
            reads, [&](ValueId id) { return set.contains(id); });
      };
      bool is_hoisted = !reads_any(varying) && IsWorthSharing(instruction);
      bool needs_guard = false;
      if (is_hoisted) {
        const bool may_fail =
            HowItMayFail(function_, instruction) != Failure::kNever;
        needs_guard = !is_entered &&
                      (may_fail || reads_any(is_guarded) ||
                       costs_.Of(function_, instruction) > kMostUnguardedNanos);
        is_hoisted = !(may_fail || needs_guard) ||
                     (may_hoist_failures && instruction.regions.empty());
        if (is_hoisted && may_fail) MarkFirstIteration(loop, instruction);
      }
      if (!is_hoisted) {
        may_hoist_failures &=
            instruction.opcode == Opcode::kOp ||
            HowItMayFail(function_, instruction) == Failure::kNever;
        varying.insert(instruction.results.begin(), instruction.results.end());
        body.instructions.push_back(std::move(instruction));
        continue;
      }
      hoisted_any = true;
      AddOnce(context_.NotesOn(loop).hoisted, NameOf(function_, instruction));
      if (needs_guard) {
        is_guarded.insert(instruction.results.begin(),
                          instruction.results.end());
        guarded.instructions.push_back(std::move(instruction));
      } else {
        builder.Append(std::move(instruction));
      }
    }
    if (!dropped && !hoisted_any) return false;
    builder.Append(guarded.instructions.empty()
                       ? std::move(loop)
                       : Guard(std::move(loop), std::move(guarded)));
    return true;
  }

  // The results of loops that turned out to be their starts.
  ValueMap unchanged;

 private:
  bool DropUnchangedCarried(Instruction& loop) {
    Region& body = loop.regions[0];
    Substitute(unchanged, loop);
    ValueMap outside;
    size_t kept = 1;
    for (size_t i = 1; i < loop.operands.size(); ++i) {
      const ValueId start = loop.operands[i];
      if (body.results[i] == body.arguments[i] || body.results[i] == start) {
        outside[body.arguments[i]] = unchanged[loop.results[i - 1]] = start;
        continue;
      }
      loop.operands[kept] = start;
      loop.results[kept - 1] = loop.results[i - 1];
      body.arguments[kept] = body.arguments[i];
      body.results[kept++] = body.results[i];
    }
    loop.results.resize(kept - 1);
    for (ValueIds* ids : {&loop.operands, &body.arguments, &body.results})
      ids->resize(kept);
    Substitute(outside, body);
    return !outside.empty();
  }

  // A list that is shared is copied by whoever adds to it.
  bool IsWorthSharing(const Instruction& instruction) const {
    const auto is_list = [&](ValueId id) {
      return function_.type(id).is_list();
    };
    return IsPure(instruction) &&
           std::ranges::none_of(instruction.results, is_list);
  }

  static void MarkFirstIteration(const Instruction& loop,
                                 Instruction& hoisted) {
    absl::StrAppend(&hoisted.location, ", iteration 0 of '",
                    loop.attributes.Get<std::string>(kLoopName, ""), "'");
  }

  Instruction Guard(Instruction loop, Region entered) {
    Instruction guard = {.opcode = Opcode::kIf,
                         .operands = {loop.operands[0]},
                         .results = loop.results,
                         .location = loop.location};
    Region skipped = {
        .results = {loop.operands.begin() + 1, loop.operands.end()}};
    entered.results = loop.results = Twins(function_, loop.results);
    entered.instructions.push_back(std::move(loop));
    guard.regions.push_back(std::move(entered));
    guard.regions.push_back(std::move(skipped));
    return guard;
  }

  PassContext& context_;
  Function& function_;
  CostModel costs_;
};

}  // namespace

void Invariants(PassContext& context) {
  ModuleRewriter rewriter(context);
  rewriter.ForEachFunction([&](Function& function) {
    Hoister hoister(context, rewriter.symbols, function);
    rewriter.RewriteRegion(function, function.body,
                           ModuleRewriter::Order::kInnerFirst,
                           [&](Instruction& loop, Builder& builder) {
                             return hoister.Rewrite(loop, builder);
                           });
    // An inner loop may have started from what an outer one turned out not to
    // change.
    for (bool is_chained = true; is_chained;) {
      is_chained = false;
      for (auto& [result, start] : hoister.unchanged) {
        const auto next = hoister.unchanged.find(start);
        is_chained |= next != hoister.unchanged.end();
        if (next != hoister.unchanged.end()) start = next->second;
      }
    }
    Substitute(hoister.unchanged, function.body);
  });
}

}  // namespace mlrt::internal
