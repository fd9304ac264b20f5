#ifndef MLRT_COMPILER_PASSES_SELECT_BRANCHES_H_
#define MLRT_COMPILER_PASSES_SELECT_BRANCHES_H_

#include "compiler/passes/cost.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {

// If `loop` is a map whose branches are all cheap and cannot fail, has it
// compute both sides of each and choose by `where`. Those ops can then be
// batched.
void SelectBranches(ModuleRewriter& rewriter, Function& function,
                    Instruction& loop, CostModel& costs);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_PASSES_SELECT_BRANCHES_H_
