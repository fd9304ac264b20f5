// Finds what a loop never changes, and moves work on it out of the loop.
//
// A carried value that the body passes on in its own place, or sets to what it
// started as, is read from outside instead. Hoisted work that might fail, or is
// costly, runs only if the loop is entered.

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/passes/analysis.h"
#include "compiler/passes/cost.h"
#include "compiler/passes/explain.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

// Work this cheap is done even for a loop that is not entered.
constexpr double kMostUnguardedNanos = 200;

// The work that may fail and stays in the loop, as far as the body has been
// read.
class Overtaken {
 public:
  void Add(const Instruction& instruction) {
    has_any_ = true;
    all_are_plain_ &= IsPlainOp(instruction);
  }
  bool WouldGrow(const Instruction& instruction) const {
    return !has_any_ || (all_are_plain_ && !IsPlainOp(instruction));
  }
  bool MayBePassedBy(const Instruction& fallible) const {
    return fallible.opcode == Opcode::kOp &&
           (!has_any_ || (all_are_plain_ && IsPlainOp(fallible)));
  }

 private:
  bool has_any_ = false;
  bool all_are_plain_ = true;
};

class Hoister {
 public:
  Hoister(PassContext& context, const ModuleRewriter& rewriter,
          Function& function)
      : context_(context),
        rewriter_(rewriter),
        function_(function),
        costs_(rewriter.symbols) {}

  bool Rewrite(Instruction& loop, Builder& builder) {
    if (loop.opcode != Opcode::kWhile) return false;
    bool changed = DropUnchangedCarried(loop);
    const bool is_entered = ConstantInt(function_, loop.operands[0]) == 1;
    const bool may_guard = function_.type(loop.operands[0]).is_scalar() &&
                           rewriter_.MayWrap(loop, 1);
    Region& body = loop.regions[0];
    ValueSet varying(body.arguments.begin(), body.arguments.end());
    ValueSet is_guarded;
    Region guarded;
    Overtaken overtaken;
    for (Instruction& instruction : std::exchange(body.instructions, {})) {
      const ValueIds reads = Reads(function_, instruction);
      const auto reads_any = [&](const ValueSet& set) {
        return std::ranges::any_of(
            reads, [&](ValueId id) { return set.contains(id); });
      };
      const bool is_invariant =
          !reads_any(varying) && IsWorthSharing(instruction);
      const bool may_fail =
          (is_invariant || overtaken.WouldGrow(instruction)) &&
          HowItMayFail(function_, instruction) != Failure::kNever;
      const bool needs_guard =
          is_invariant && !is_entered &&
          (may_fail || reads_any(is_guarded) ||
           costs_.Of(function_, instruction) > kMostUnguardedNanos);
      if (!is_invariant || (needs_guard && !may_guard) ||
          (may_fail && !overtaken.MayBePassedBy(instruction))) {
        if (may_fail) overtaken.Add(instruction);
        varying.insert(instruction.results.begin(), instruction.results.end());
        body.instructions.push_back(std::move(instruction));
        continue;
      }
      changed = true;
      AddOnce(context_.NotesOn(loop).hoisted, NameOf(function_, instruction));
      if (may_fail) MarkAsHoisted(loop, instruction);
      if (needs_guard) {
        is_guarded.insert(instruction.results.begin(),
                          instruction.results.end());
        guarded.instructions.push_back(std::move(instruction));
      } else {
        builder.Append(std::move(instruction));
      }
    }
    if (!changed) return false;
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
  const ModuleRewriter& rewriter_;
  Function& function_;
  CostModel costs_;
};

}  // namespace

void Invariants(PassContext& context) {
  ModuleRewriter rewriter(context);
  rewriter.ForEachFunction([&](Function& function) {
    Hoister hoister(context, rewriter, function);
    rewriter.RewriteRegion(function, function.body,
                           ModuleRewriter::Order::kInnerFirst,
                           [&](Instruction& loop, Builder& builder) {
                             return hoister.Rewrite(loop, builder);
                           });
    Substitute(hoister.unchanged, function.body);
  });
}

}  // namespace mlrt::internal
