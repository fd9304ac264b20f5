#include "compiler/passes/select_branches.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "compiler/passes/analysis.h"

namespace mlrt::internal {
namespace {

// In a batch, this much costs about what one item's branch does.
constexpr double kMostWorkNanos = 40;
constexpr double kLeastWorkOfAnOp = 1;

class BranchCheck {
 public:
  BranchCheck(const Function& function, CostModel& costs)
      : function_(function), costs_(costs) {}

  bool CanSelect(const Instruction& branch) {
    if (branch.opcode != Opcode::kIf ||
        function_.type(branch.operands[0]).shape.num_elements() != 1)
      return false;
    for (const Region& side : branch.regions) {
      for (size_t i = 0; i < side.results.size(); ++i) {
        const Type& type = function_.type(side.results[i]);
        if (!type.is_tensor() || !type.shape.is_static() ||
            type.shape != function_.type(branch.results[i]).shape)
          return false;
        work_ += kLeastWorkOfAnOp + GuessBytes(type) / 64;
      }
      for (const Instruction& inner : side.instructions) {
        if (!(inner.opcode == Opcode::kOp ? CanSpeculate(inner)
                                          : CanSelect(inner)))
          return false;
      }
    }
    return work_ <= kMostWorkNanos;
  }

 private:
  bool CanSpeculate(const Instruction& op) {
    work_ += std::max(costs_.Of(function_, op) - kCallNanos, kLeastWorkOfAnOp);
    return op.op->batching != Batching::kNone &&
           HowItMayFail(function_, op) == Failure::kNever;
  }

  const Function& function_;
  CostModel& costs_;
  double work_ = 0;
};

}  // namespace

void SelectBranches(ModuleRewriter& rewriter, Function& function,
                    Instruction& loop, CostModel& costs) {
  Region& body = loop.regions[0];
  const auto stays_unbatched = [&](const Instruction& instruction) {
    return instruction.opcode != Opcode::kOp &&
           !BranchCheck(function, costs).CanSelect(instruction);
  };
  if (std::ranges::count(FindSinks(function, loop), nullptr) > 1 ||
      std::ranges::any_of(body.instructions, stays_unbatched))
    return;
  const auto select = [&](Instruction& branch, Builder& b) {
    for (Region& side : branch.regions) {
      for (Instruction& inner : side.instructions) b.Append(std::move(inner));
    }
    ValueId condition = branch.operands[0];
    if (!b.type(condition).is_scalar())
      condition = b.Op("reshape", {condition, b.Ints({})});
    for (size_t i = 0; i < branch.results.size(); ++i) {
      b.Op("where", {condition, branch.regions[0].results[i],
                     branch.regions[1].results[i]});
      b.RenameLastResults({branch.results[i]});
    }
    return true;
  };
  rewriter.RewriteRegion(function, body, ModuleRewriter::Order::kInnerFirst,
                         select);
}

}  // namespace mlrt::internal
