// Turns a list that is made at its full size and then filled in order, as
// TensorFlow's loops do, into one that grows:
//
//   list_resize(list_new, n), and list_set at the iteration
//   => list_new(n), list_push, and list_resize to n after the loop
//
// Its elements are then packed as rows, and a block can add many at once. The
// loop may not run more than n times, as the original would fail there.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/passes/analysis.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

constexpr int kDeepestProof = 6;

struct Reserved {
  size_t slot;  // Among the loop's operands.
  ValueId size;
};

class Reserver {
 public:
  Reserver(PassContext& context, Function& function)
      : context_(context), function_(function), definitions_(function) {}

  bool Rewrite(ModuleRewriter& rewriter, Instruction& loop, Builder& b) {
    const std::optional<ValueId> count =
        TripCount(function_, definitions_, loop);
    if (!count) return false;
    std::vector<Reserved> lists;
    std::optional<ValueId> guard;
    for (const Reserved& list : FindReserved(loop)) {
      if (!IsAtMost(*count, list.size, 0)) {
        // A test at run time keeps a copy of the loop.
        if (!guard && !(rewriter.MayWrap(loop, 1) && rewriter.MayCopy(loop)))
          continue;
        const ValueId fits =
            b.Op("less_equal",
                 {*count, b.Op("cast", {list.size}, {{"to", DType::kI64}})});
        guard = guard ? b.Op("and", {*guard, fits}) : fits;
      }
      lists.push_back(list);
    }
    if (lists.empty()) return false;
    if (!guard) {
      EmitGrowing(std::move(loop), lists, b);
      return true;
    }
    Instruction original = Cloner(function_, function_).Clone(loop);
    const ValueIds results =
        std::exchange(loop.results, Twins(function_, loop.results));
    Instruction choice = {
        .opcode = Opcode::kIf,
        .operands = {*guard},
        .results = results,
        .regions = {{.results = loop.results}, {.results = original.results}},
        .location = loop.location};
    choice.regions[1].instructions.push_back(std::move(original));
    Builder inner = b.In(choice.regions[0]);
    EmitGrowing(std::move(loop), lists, inner);
    b.TakeStatusOf(inner);
    b.Append(std::move(choice));
    return true;
  }

 private:
  std::vector<Reserved> FindReserved(const Instruction& loop) const {
    const std::vector<const Instruction*> sinks = FindSinks(function_, loop);
    std::vector<Reserved> lists;
    for (size_t slot = 1; slot < sinks.size(); ++slot) {
      const Instruction* resize =
          definitions_.Find(loop.operands[slot], "list_resize");
      if (sinks[slot] != nullptr && sinks[slot]->IsOp("list_set") &&
          resize != nullptr &&
          definitions_.Find(resize->operands[0], "list_new") != nullptr &&
          function_.type(resize->operands[1]).is_scalar()) {
        lists.push_back({slot, resize->operands[1]});
      }
    }
    return lists;
  }

  // A list's size is never negative.
  bool IsAtMost(ValueId count, ValueId size, int depth) const {
    const std::optional<int64_t> known = ConstantInt(function_, count);
    if (count == size ||
        (known && *known <= ConstantInt(function_, size).value_or(0)))
      return true;
    const Instruction* op = definitions_.Find(count);
    if (op == nullptr || depth == kDeepestProof) return false;
    const auto holds = [&](int i) {
      return IsAtMost(op->operands[i], size, depth + 1);
    };
    if (op->IsOp("cast"))
      return function_.type(op->operands[0]).dtype == DType::kI32 &&
             function_.type(count).dtype == DType::kI64 && holds(0);
    if (op->IsOp("min")) return holds(0) || holds(1);
    if (op->IsOp("max")) return holds(0) && holds(1);
    return op->IsOp("where") && holds(1) && holds(2);
  }

  void EmitGrowing(Instruction loop, const std::vector<Reserved>& lists,
                   Builder& b) {
    const ValueIds results = loop.results;
    Region& body = loop.regions[0];
    for (const auto& [slot, size] : lists) {
      loop.operands[slot] =
          b.Op("list_new", {size}, {{"dtype", b.dtype(loop.operands[slot])}});
      loop.results[slot - 1] = Twins(function_, {results[slot - 1]})[0];
      for (Instruction& instruction : body.instructions) {
        if (!instruction.IsOp("list_set") ||
            instruction.results[0] != body.results[slot])
          continue;
        instruction.op = context_.ops.Find("list_push");
        instruction.attributes = {};
        instruction.operands.erase(instruction.operands.begin() + 1);
      }
    }
    const ValueIds grown = loop.results;
    b.Append(std::move(loop));
    for (const auto& [slot, size] : lists) {
      b.Op("list_resize", {grown[slot - 1], size});
      b.RenameLastResults({results[slot - 1]});
    }
  }

  PassContext& context_;
  Function& function_;
  const Definitions definitions_;
};

}  // namespace

void ReservedLists(PassContext& context) {
  ModuleRewriter rewriter(context);
  rewriter.ForEachFunction([&](Function& function) {
    Reserver reserver(context, function);
    rewriter.RewriteRegion(function, function.body,
                           ModuleRewriter::Order::kInnerFirst,
                           [&](Instruction& loop, Builder& builder) {
                             return reserver.Rewrite(rewriter, loop, builder);
                           });
  });
}

}  // namespace mlrt::internal
