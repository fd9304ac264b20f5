// Moves each large region of a loop or a branch into a function, with its
// captures as trailing parameters, and leaves a call.
//
// The interpreter runs a region in its function's frame, which is fastest. But
// every frame has room for all of them, and a parallel loop has a frame for
// each iteration in flight. A region of its own gets a frame only if it is
// entered.

#include <cstdint>
#include <utility>

#include "compiler/passes/analysis.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

// A call costs about as much as five small ops.
constexpr int64_t kSmallestOutlinedRegion = 500;
constexpr int64_t kSmallestOutlinedRegionInTests = 8;

}  // namespace

void Outline(PassContext& context) {
  const int64_t smallest = context.ignore_costs ? kSmallestOutlinedRegionInTests
                                                : kSmallestOutlinedRegion;
  ModuleRewriter rewriter(context);
  rewriter.ForEachFunction([&](Function& function) {
    const auto outline = [&](Instruction& instruction, Builder&) {
      for (Region& region : instruction.regions) {
        if (CountInstructions(region) < smallest) continue;
        const ModuleRewriter::Outlined outlined = rewriter.AddFunction(
            function, region,
            instruction.opcode == Opcode::kWhile ? "body" : "branch");
        Instruction call = {.opcode = Opcode::kCall,
                            .target = outlined.name,
                            .operands = region.arguments,
                            .results = Twins(function, region.results),
                            .location = instruction.location};
        call.operands.insert(call.operands.end(), outlined.captures.begin(),
                             outlined.captures.end());
        region.results = call.results;
        region.instructions = {std::move(call)};
        context.changed = true;
      }
      return false;
    };
    rewriter.RewriteRegion(function, function.body,
                           ModuleRewriter::Order::kInnerFirst, outline);
  });
}

}  // namespace mlrt::internal
