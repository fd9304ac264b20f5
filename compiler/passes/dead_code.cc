// Drops work that reaches no result and no effect. That includes dead carried
// values: one that only feeds its own next value, or other dead ones, goes with
// all the work that feeds it. A loop or branch with nothing left goes too.

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

class Sweeper {
 public:
  Sweeper(PassContext& context, Function& function)
      : context_(context),
        origins_(function.values.size()),
        is_live_(function.values.size()) {
    Index(function.body, -1);
    MarkAll(function.body.results);
    while (!work_.empty()) {
      const Origin origin = origins_[work_.back()];
      work_.pop_back();
      Propagate(origin);
    }
    Sweep(function.body);
  }

 private:
  struct Node {
    const Instruction* instruction;
    int parent;
    bool is_live = false;
  };
  // Which result, or which argument of a loop's body, a value is.
  struct Origin {
    int node = -1;
    int position = 0;  // Among results. A loop's iteration is at -1.
  };

  void Index(const Region& region, int parent) {
    for (const Instruction& instruction : region.instructions) {
      const int node = static_cast<int>(nodes_.size());
      nodes_.push_back({&instruction, parent});
      for (int i = 0; i < std::ssize(instruction.results); ++i)
        origins_[instruction.results[i]] = {node, i};
      for (const Region& inner : instruction.regions) {
        if (!instruction.has_control_regions()) break;
        for (int i = 0; i < std::ssize(inner.arguments); ++i)
          origins_[inner.arguments[i]] = {node, i - 1};
        Index(inner, node);
      }
      const bool only_computes = instruction.opcode == Opcode::kOp
                                     ? !instruction.op->has_effects
                                     : instruction.opcode == Opcode::kRead ||
                                           !instruction.regions.empty();
      if (!only_computes) MarkNode(node);
    }
  }

  void Mark(ValueId id) {
    if (!is_live_[id]) work_.push_back(id);
    is_live_[id] = true;
  }
  void MarkAll(const ValueIds& ids) {
    for (ValueId id : ids) Mark(id);
  }

  void MarkNode(int node) {
    for (; node >= 0 && !std::exchange(nodes_[node].is_live, true);
         node = nodes_[node].parent) {
      const Instruction& instruction = *nodes_[node].instruction;
      if (!instruction.has_control_regions()) {
        MarkAll(instruction.operands);
        continue;
      }
      Mark(instruction.operands[0]);
      if (instruction.opcode == Opcode::kWhile)
        Mark(instruction.regions[0].results[0]);
    }
  }

  void Propagate(Origin origin) {
    MarkNode(origin.node);
    if (origin.node < 0 || origin.position < 0) return;
    const Instruction& instruction = *nodes_[origin.node].instruction;
    if (instruction.opcode == Opcode::kWhile) {
      Mark(instruction.results[origin.position]);
      Mark(instruction.operands[origin.position + 1]);
      Mark(instruction.regions[0].results[origin.position + 1]);
    } else if (instruction.has_control_regions()) {
      for (const Region& branch : instruction.regions)
        Mark(branch.results[origin.position]);
    }
  }

  // Visits the instructions in the order that Index() did.
  void Sweep(Region& region) {
    auto kept = region.instructions.begin();
    for (Instruction& instruction : region.instructions) {
      const bool is_live = nodes_[num_swept_++].is_live;
      if (instruction.has_control_regions()) {
        for (Region& inner : instruction.regions) Sweep(inner);
      }
      context_.changed |= !is_live;
      if (!is_live) continue;
      if (instruction.has_control_regions()) DropDeadResults(instruction);
      if (&*kept != &instruction) *kept = std::move(instruction);
      ++kept;
    }
    region.instructions.erase(kept, region.instructions.end());
  }

  void DropDeadResults(Instruction& instruction) {
    const auto is_live = [&](ValueId id) -> bool { return is_live_[id]; };
    if (std::ranges::all_of(instruction.results, is_live)) return;
    context_.changed = true;
    const ValueIds results = instruction.results;
    const auto keep_live = [&](ValueIds& ids) {
      const size_t first = ids.size() - results.size();
      size_t kept = first;
      for (size_t i = 0; i < results.size(); ++i) {
        if (is_live_[results[i]]) ids[kept++] = ids[first + i];
      }
      ids.resize(kept);
    };
    keep_live(instruction.results);
    for (Region& region : instruction.regions) keep_live(region.results);
    if (instruction.opcode == Opcode::kWhile) {
      keep_live(instruction.operands);
      keep_live(instruction.regions[0].arguments);
    }
  }

  PassContext& context_;
  std::vector<Node> nodes_;
  std::vector<Origin> origins_;
  std::vector<bool> is_live_;
  ValueIds work_;
  size_t num_swept_ = 0;
};

}  // namespace

void DeadCode(PassContext& context) {
  for (Function& function : context.module.functions)
    Sweeper(context, function);
}

}  // namespace mlrt::internal
