// Makes two loops of one that branches on an invariant condition, each with one
// side of the branch. What was inside the branch can then be hoisted or
// batched.

#include <algorithm>
#include <utility>

#include "compiler/passes/analysis.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

// The first branch in the body whose condition comes from outside the loop.
const Instruction* FindInvariantBranch(const Function& function,
                                       const Region& body) {
  const ValueSet defined = DefinedIn(body);
  const auto found = std::ranges::find_if(
      body.instructions, [&](const Instruction& instruction) {
        if (instruction.opcode != Opcode::kIf) return false;
        const ValueId condition = instruction.operands[0];
        return !defined.contains(condition) &&
               !function.values[condition].is_constant() &&
               function.type(condition).is_scalar();
      });
  return found == body.instructions.end() ? nullptr : &*found;
}

}  // namespace

void Unswitch(PassContext& context) {
  ModuleRewriter rewriter(context);
  rewriter.ForEachFunction([&](Function& function) {
    const auto unswitch = [&](Instruction& loop, Builder& builder) {
      if (loop.opcode != Opcode::kWhile) return false;
      const Instruction* branch =
          FindInvariantBranch(function, loop.regions[0]);
      if (branch == nullptr || !rewriter.MayWrap(loop, 1) ||
          !rewriter.MayCopy(loop))
        return false;
      // Each copy learns the condition, and `fold` does the rest.
      const ValueId condition = branch->operands[0];
      Instruction copy = Cloner(function, function).Clone(loop);
      Substitute({{condition, builder.Bool(true)}}, loop.regions[0]);
      Substitute({{condition, builder.Bool(false)}}, copy.regions[0]);
      builder.Append(
          Either(function, condition, std::move(loop), std::move(copy)));
      return true;
    };
    rewriter.RewriteRegion(function, function.body,
                           ModuleRewriter::Order::kInnerFirst, unswitch);
  });
}

}  // namespace mlrt::internal
