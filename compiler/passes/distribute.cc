// Loop distribution over blocks: a counted loop steps through its iterations a
// block at a time, by the stages of block_plan.cc. Work on no cycle is batched,
// so that 16 matrix-vector products become one matrix product, and work on a
// cycle stays a tight loop. Later passes make a pmap or a pipeline of the loop
// over blocks.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/passes/analysis.h"
#include "compiler/passes/batching.h"
#include "compiler/passes/block_plan.h"
#include "compiler/passes/explain.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/select_branches.h"

namespace mlrt::internal {
namespace {

class BlockEmitter {
 public:
  BlockEmitter(Builder& b, const Instruction& loop, const BlockPlan& plan)
      : b_(b),
        function_(b.function()),
        loop_(loop),
        body_(loop.regions[0]),
        plan_(plan),
        iteration_(body_.arguments[0]),
        varying_(DefinedIn(body_)) {
    for (size_t i = 1; i < body_.results.size(); ++i)
      position_of_[body_.arguments[i]] = static_cast<int>(i) - 1;
    for (const BlockPlan::Stage& stage : plan.stages) {
      for (ValueId id : ReadsOf(stage)) last_reader_[id] = &stage;
    }
  }

  // Returns the loop's results.
  ValueIds Emit(ValueId count) {
    const ValueId block_size = b_.Int(plan_.block_size);
    const ValueId trips = b_.Op("max", {count, b_.Int(0)});
    const ValueId blocks = b_.Op(
        "add", {b_.Op("div", {trips, block_size}),
                b_.Op("min", {b_.Op("mod", {trips, block_size}), b_.Int(1)})});
    Attributes attributes = loop_.attributes;
    attributes.Set(kLoopStep, plan_.block_size);
    const auto emit_block = [&](ValueId block, const ValueIds& carried) {
      carried_ = Named(carried, body_.arguments.begin() + 1);
      start_ = b_.Op("mul", {block, block_size});
      size_ = b_.Op("min", {b_.Op("sub", {count, start_}), block_size});
      end_ = b_.Op("add", {start_, size_});
      blocks_[iteration_] = b_.Op("range", {start_, end_, b_.Int(1)});
      for (const BlockPlan::Stage& stage : plan_.stages) {
        stage.is_batched ? EmitBatchedStage(stage) : EmitSerialStage(stage);
        b_.set_location(loop_.location);
      }
      return carried_;
    };
    return b_.For(blocks, {loop_.operands.begin() + 1, loop_.operands.end()},
                  emit_block, std::move(attributes));
  }

 private:
  // Gives `ids` the names of the values that they stand for.
  ValueIds Named(const ValueIds& ids, ValueIds::const_iterator originals) {
    for (ValueId id : ids)
      function_.values[id].name = function_.values[*originals++].name;
    return ids;
  }

  ValueIds ReadsOf(const BlockPlan::Stage& stage) const {
    ValueIds reads;
    for (const Instruction* instruction : stage.instructions) {
      std::ranges::copy(Reads(function_, *instruction),
                        std::back_inserter(reads));
    }
    for (int position : stage.carried) reads.push_back(body_.results[position]);
    return reads;
  }

  ValueId BlockOf(ValueId id) {
    if (!blocks_.contains(id))
      blocks_[id] =
          EmitRows(b_, id, plan_.rolling.slides.at(id), strips_.at(id), size_);
    return blocks_.at(id);
  }

  bool EmitAsStrip(const Instruction& op) {
    const ValueId result = op.results[0];
    const auto& slides = plan_.rolling.slides;
    ValueId strip = 0;
    if (const RollingWindow* window = plan_.rolling.JoinedBy(op)) {
      strip = EmitStrip(b_, *window, BlockOf(op.operands[1]),
                        carried_[window->position - 1]);
    } else if (slides.contains(result) && strips_.contains(op.operands[0])) {
      strip = EmitOnStrip(b_, op, slides.at(op.operands[0]),
                          strips_.at(op.operands[0]));
    } else {
      return false;
    }
    strips_[result] = strip;
    return true;
  }

  void EmitBatchedStage(const BlockPlan::Stage& stage) {
    const auto varies = [&](ValueId id) { return varying_.contains(id); };
    const auto block_of = [&](ValueId id) { return BlockOf(id); };
    for (const Instruction* op : stage.instructions) {
      b_.set_location(op->location);
      if (EmitAsStrip(*op)) continue;
      if (op->op->list_role == ListRole::kPush) {
        ValueId& list = carried_[position_of_.at(op->operands[0])];
        list = b_.Op("list_push_rows", {list, block_of(op->operands[1])});
        continue;
      }
      const ValueIds results =
          ReadsCurrentRow(function_, body_, *op)
              ? ValueIds{b_.Op(
                    "slice",
                    {op->operands[0], b_.Op("unsqueeze", {start_, b_.Int(0)}),
                     b_.Op("unsqueeze", {end_, b_.Int(0)}), b_.Ints({0})})}
              : EmitBatched(b_, *op, varies, block_of, size_);
      Named(results, op->results.begin());
      for (size_t i = 0; i < results.size(); ++i)
        blocks_[op->results[i]] = results[i];
    }
  }

  void EmitSerialStage(const BlockPlan::Stage& stage) {
    ValueIds defined;
    ValueIds starts;
    for (int position : stage.carried) {
      defined.push_back(body_.arguments[position]);
      starts.push_back(carried_[position - 1]);
    }
    for (const Instruction* instruction : stage.instructions) {
      defined.insert(defined.end(), instruction->results.begin(),
                     instruction->results.end());
    }
    for (ValueId id : ReadsOf(stage)) {
      if (strips_.contains(id)) BlockOf(id);
    }
    ValueIds handed_on;
    for (ValueId id : defined) {
      const auto reader = last_reader_.find(id);
      if (reader == last_reader_.end() || reader->second == &stage) continue;
      handed_on.push_back(id);
      starts.push_back(b_.Op("list_new", {size_}, {{"dtype", b_.dtype(id)}}));
    }

    const auto emit_iteration = [&](ValueId offset, const ValueIds& carried) {
      Cloner cloner(function_, function_);
      Named({carried.begin(), carried.begin() + std::ssize(stage.carried)},
            defined.begin());
      for (size_t i = 0; i < stage.carried.size(); ++i)
        cloner.Map(defined[i], carried[i]);
      ValueSet known(defined.begin(), defined.end());
      for (ValueId id : ReadsOf(stage)) {
        if (!varying_.contains(id) || !known.insert(id).second) continue;
        cloner.Map(id, id == iteration_
                           ? b_.Op("add", {start_, offset})
                           : b_.Op("gather", {blocks_.at(id), offset}));
      }
      for (const Instruction* instruction : stage.instructions)
        b_.Append(cloner.Clone(*instruction));
      ValueIds next;
      for (int position : stage.carried)
        next.push_back(cloner.Uses({body_.results[position]})[0]);
      for (ValueId id : cloner.Uses(handed_on))
        next.push_back(b_.Op("list_push", {carried[next.size()], id}));
      return next;
    };
    const ValueIds results =
        b_.For(size_, starts, emit_iteration,
               {{std::string(kLoopName),
                 loop_.attributes.Get<std::string>(kLoopName, "")},
                {std::string(kLoopWithinStep), int64_t{1}}});
    auto result = results.begin();
    for (int position : stage.carried) carried_[position - 1] = *result++;
    for (ValueId id : handed_on) {
      blocks_[id] = b_.Op("list_stack", {*result++});
      function_.values[blocks_[id]].type.shape =
          b_.type(id).shape.WithAxis(0, kUnknownDim);
    }
  }

  Builder& b_;
  Function& function_;
  const Instruction& loop_;
  const Region& body_;
  const BlockPlan& plan_;
  const ValueId iteration_;
  const ValueSet varying_;
  absl::flat_hash_map<ValueId, int> position_of_;  // In `carried_`.
  absl::flat_hash_map<ValueId, const BlockPlan::Stage*> last_reader_;

  // In the loop over blocks.
  ValueIds carried_;
  ValueMap blocks_;  // For a value of the body, its values in this block.
  ValueMap strips_;
  ValueId start_ = 0;
  ValueId size_ = 0;
  ValueId end_ = 0;
};

bool HasRowsFor(const Function& function, const Definitions& definitions,
                ValueId tensor, ValueId count) {
  if (const std::optional<int64_t> trips = ConstantInt(function, count)) {
    return *trips <= function.type(tensor).shape[0];
  }
  const Instruction* dim = definitions.Find(count, "dim");
  return dim != nullptr && dim->operands[0] == tensor &&
         dim->attributes.Get<int64_t>("axis", 0) == 0;
}

// Whether each of `tensors` has `count` rows or more.
ValueId EmitRowCheck(Builder& b, const ValueIds& tensors, ValueId count) {
  ValueId fits = b.Bool(true);
  for (ValueId tensor : tensors) {
    const ValueId rows = b.Op("dim", {tensor}, {{"axis", int64_t{0}}});
    fits = b.Op("and", {fits, b.Op("less_equal", {count, rows})});
  }
  return fits;
}

}  // namespace

void Distribute(PassContext& context) {
  ModuleRewriter rewriter(context);
  CostModel costs(rewriter.symbols);
  rewriter.ForEachFunction([&](Function& function) {
    const Definitions definitions(function);
    const auto distribute = [&](Instruction& loop, Builder& b) {
      const std::optional<ValueId> count =
          TripCount(function, definitions, loop);
      // An explicit window counts the source's own iterations.
      if (!count || !IsPure(loop) ||
          loop.attributes.Find(kLoopStep) != nullptr ||
          loop.attributes.Find(kLoopWithinStep) != nullptr ||
          loop.attributes.Find(kParallelIterations) != nullptr) {
        return false;
      }
      SelectBranches(rewriter, function, loop, costs);
      std::optional<BlockPlan> plan =
          PlanBlocks(function, loop, ConstantInt(function, *count), costs,
                     context.ignore_costs);
      if (!plan) return false;
      plan->block_size =
          std::min(plan->block_size,
                   loop.attributes.Get(kMaxAutoWindow, plan->block_size));
      std::erase_if(plan->scanned, [&](ValueId tensor) {
        return HasRowsFor(function, definitions, tensor, *count);
      });
      if (plan->block_size == 1 || !rewriter.MayWrap(loop, 2) ||
          (!plan->scanned.empty() && !rewriter.MayCopy(loop))) {
        return false;
      }
      for (const BlockPlan::Stage& stage : plan->stages) {
        for (const Instruction* op : stage.instructions) {
          if (stage.is_batched && op->op->list_role == ListRole::kNone) {
            AddOnce(context.NotesOn(loop).batched, NameOf(function, *op));
          }
        }
      }

      const auto in_blocks = [&] {
        return BlockEmitter(b, loop, *plan).Emit(*count);
      };
      // With too few rows, the loop as it was finds the iteration that fails.
      const auto as_it_was = [&] {
        Instruction copy = Cloner(function, function).Clone(loop);
        const ValueIds results = copy.results;
        b.Append(std::move(copy));
        return results;
      };
      if (plan->scanned.empty()) {
        in_blocks();
      } else {
        b.If(EmitRowCheck(b, plan->scanned, *count), in_blocks, as_it_was);
      }
      b.RenameLastResults(loop.results);
      return true;
    };
    rewriter.RewriteRegion(function, function.body,
                           ModuleRewriter::Order::kInnerFirst, distribute);
  });
}

}  // namespace mlrt::internal
