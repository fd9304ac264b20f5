// Splits a loop's body by the cycles in its dependences.
//
// Blocks change the order of work, yet a run must still fail in the same
// iteration. Two rules see to that, with nothing to undo or run again:
//
// - An op is batched only if it cannot fail, or if it depends on nothing but
//   rows and invariants. Then it sees the same shapes every time, fails in
//   iteration 0 if at all, and runs before everything else.
// - All other work that may fail shares one serial stage, which meets the
//   failures in their order.

#include "compiler/passes/block_plan.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/passes/batching.h"
#include "compiler/passes/components.h"
#include "runtime/op/rule_context.h"

namespace mlrt::internal {
namespace {

// A block's tensors should stay in the second-level cache.
constexpr double kLargestBlockBytes = 64 << 10;
constexpr double kLargestHandedOnBytes = kLargestBlockBytes / 4;
// Beyond this a block gains nothing, and only balances worse.
constexpr double kLongestBlockNanos = 200'000;
constexpr int64_t kLargestBlock = 1024;
// Enough rows for a matrix product to reuse its weights, and few enough that a
// pipeline soon fills.
constexpr int64_t kLargestPipelinedBlock = 16;
constexpr int64_t kBlockInTests = 3;
constexpr int64_t kFewestTrips = 4;

// Rough nanoseconds for each iteration.
constexpr double kCallSaved = 12;
constexpr double kCostToReadRow = 10;
constexpr double kCostToStackRow = 25;
constexpr double kLightestPipelineStage = 1000;
constexpr double kMostWorkOfANativeLoop = 200;  // Besides the calls of its ops.
// A serial stage copies its rows twice, which for longer ones undoes the gain.
constexpr double kLargestTinyItemBytes = 256;
// A kernel goes through a batch of such products one by one, and slowly.
constexpr double kLargestUnbatchedProduct = 16;

// Whether machine code could do it without calling a kernel.
bool HasNativeForm(const Instruction& instruction) {
  if (instruction.opcode == Opcode::kOp)
    return instruction.op->native != nullptr;
  return instruction.opcode != Opcode::kWhile &&
         instruction.has_control_regions() &&
         std::ranges::all_of(instruction.regions, [](const Region& region) {
           return std::ranges::all_of(region.instructions, HasNativeForm);
         });
}

class Planner {
 public:
  Planner(const Function& function, const Instruction& loop, CostModel& costs,
          bool ignore_costs, absl::flat_hash_set<int>& cyclic_windows)
      : function_(function),
        body_(loop.regions[0]),
        costs_(costs),
        ignore_costs_(ignore_costs),
        sinks_(FindSinks(function, loop)),
        rolling_(function, body_, cyclic_windows),
        cyclic_windows_(cyclic_windows) {}

  std::optional<BlockPlan> Plan(std::optional<int64_t> trip_count) {
    AddNodes();
    Classify();
    if (!KeepsIndependence()) return std::nullopt;
    AssignStages();
    if (HasCyclicWindows()) return std::nullopt;
    BlockPlan plan = {
        .block_size = ignore_costs_ ? kBlockInTests : ChooseBlockSize(),
        .rolling = rolling_};
    std::map<int, BlockPlan::Stage> stages;
    for (const Node& node : nodes_) {
      if (!node.is_needed) continue;
      BlockPlan::Stage& stage = stages[node.stage];
      stage.is_batched = node.stage % 2 == 0;
      if (node.instruction == nullptr) {
        stage.carried.push_back(node.carried);
        continue;
      }
      stage.instructions.push_back(node.instruction);
      if (node.reads_row) plan.scanned.push_back(node.instruction->operands[0]);
    }
    for (auto& [number, stage] : stages)
      plan.stages.push_back(std::move(stage));
    const bool pays =
        ignore_costs_
            ? plan.stages.size() > 1 || stages.contains(0)
            : plan.block_size > 1 &&
                  trip_count.value_or(kFewestTrips) >= kFewestTrips && Pays();
    return pays ? std::optional(std::move(plan)) : std::nullopt;
  }

 private:
  // An instruction of the body, or a carried value.
  struct Node {
    const Instruction* instruction = nullptr;
    int carried = 0;
    std::vector<ValueId> reads;  // Those that vary.
    bool is_needed = false;      // By more than the loop's own test.
    bool reads_row = false;
    bool is_front = false;  // Batched, from rows and invariants alone.
    bool is_batchable = false;
    bool is_sink = false;  // Pushes a whole block at once.
    double cost = 0;
    int stage = 0;  // Even stages are batched.
  };

  bool Varies(ValueId id) const {
    return id == body_.arguments[0] || producer_.contains(id);
  }
  bool IsFront(ValueId id) const {
    return id == body_.arguments[0] || nodes_[producer_.at(id)].is_front;
  }
  // Whether a block's worth of the value can be passed to another stage.
  bool CanHandOn(ValueId id) const {
    const Type& type = function_.type(id);
    return IsFront(id) || rolling_.only_strips.contains(id) ||
           (type.is_tensor() && type.shape.is_static() &&
            type.shape.rank() < kMaxRank &&
            GuessBytes(type) <= kLargestHandedOnBytes);
  }

  bool IsTinyProduct(const Node& node) const {
    const Instruction& op = *node.instruction;
    return !ignore_costs_ && op.opcode == Opcode::kOp &&
           op.op->batching == Batching::kMatrices && HasNativeForm(op) &&
           Varies(op.operands[1]) &&
           function_.type(op.results[0]).shape.is_static() &&
           node.cost - kCallNanos <= kLargestUnbatchedProduct;
  }

  void AddNodes() {
    for (int i = 1; i < std::ssize(body_.arguments); ++i) {
      producer_[body_.arguments[i]] = static_cast<int>(nodes_.size());
      nodes_.push_back({.carried = i, .is_needed = true});
    }
    for (const Instruction& instruction : body_.instructions) {
      Node node = {.instruction = &instruction,
                   .reads = Reads(function_, instruction),
                   .cost = costs_.Of(function_, instruction)};
      std::erase_if(node.reads, [&](ValueId id) { return !Varies(id); });
      for (ValueId id : instruction.results)
        producer_[id] = static_cast<int>(nodes_.size());
      nodes_.push_back(std::move(node));
    }
    const auto need = [&](ValueId id) {
      if (producer_.contains(id)) nodes_[producer_[id]].is_needed = true;
    };
    for (const RollingWindow& window : rolling_.windows) {
      nodes_[window.position - 1].is_needed = false;
      Node& join = nodes_[producer_[window.join->results[0]]];
      join.reads = {window.join->operands[1]};
      join.is_needed = has_cycle_ = true;
    }
    for (size_t i = 1; i < body_.results.size(); ++i) {
      if (!nodes_[i - 1].is_needed) continue;
      if (Varies(body_.results[i]))
        nodes_[i - 1].reads.push_back(body_.results[i]);
      need(body_.results[i]);
    }
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      if (node->is_needed) std::ranges::for_each(node->reads, need);
    }
  }

  void Classify() {
    const auto varies = [&](ValueId id) { return Varies(id); };
    const auto is_front = [&](ValueId id) { return IsFront(id); };
    needs_.resize(nodes_.size());
    int last_fallible = -1;
    bool may_overtake = true;
    for (int n = 0; n < std::ssize(nodes_); ++n) {
      Node& node = nodes_[n];
      if (node.instruction == nullptr || !node.is_needed) continue;
      const Instruction& instruction = *node.instruction;
      node.reads_row = ReadsCurrentRow(function_, body_, instruction) &&
                       !Varies(instruction.operands[0]);
      const Failure failure = node.reads_row
                                  ? Failure::kNever
                                  : HowItMayFail(function_, instruction);
      node.is_batchable =
          node.reads_row ||
          (failure != Failure::kOnData && !IsTinyProduct(node) &&
           CanBatch(function_, instruction, varies));
      may_overtake &= failure == Failure::kNever || IsPlainOp(instruction);
      node.is_front = node.is_batchable &&
                      std::ranges::all_of(node.reads, is_front) &&
                      (failure == Failure::kNever || may_overtake);
      if (failure != Failure::kNever && !node.is_front) {
        node.is_batchable = false;
        if (last_fallible >= 0) Glue(last_fallible, n);
        last_fallible = n;
      }
    }
    for (size_t i = 1; i < sinks_.size(); ++i) {
      if (sinks_[i] == nullptr || sinks_[i]->op->list_role != ListRole::kPush)
        continue;
      const ValueId element = sinks_[i]->operands[1];
      if (!Varies(element) || !CanHandOn(element)) continue;
      Node& push = nodes_[producer_[body_.results[i]]];
      push.is_sink = push.is_batchable = true;
      push.reads = {element};
      nodes_[i - 1].is_needed = false;
    }
    for (int n = 0; n < std::ssize(nodes_); ++n) {
      if (!nodes_[n].is_needed) continue;
      for (ValueId id : nodes_[n].reads) {
        if (id == body_.arguments[0]) continue;
        CanHandOn(id) ? needs_[n].push_back(producer_[id])
                      : Glue(producer_[id], n);
      }
    }
  }

  // Puts two nodes in the same serial stage, with all that lies between them.
  void Glue(int a, int b) {
    needs_[a].push_back(b);
    needs_[b].push_back(a);
  }

  // The new frames of these depend on the window, so it is a cycle after all.
  bool HasCyclicWindows() {
    const size_t known = cyclic_windows_.size();
    for (const RollingWindow& window : rolling_.windows) {
      if (nodes_[producer_[window.join->results[0]]].stage % 2 == 1)
        cyclic_windows_.insert(window.position);
    }
    return cyclic_windows_.size() > known;
  }

  // A map must stay a map: a list that went through a serial stage would tie
  // each block to the one before.
  bool KeepsIndependence() {
    bool is_map = true;
    for (size_t i = 1; i < sinks_.size(); ++i) {
      is_map &= sinks_[i] != nullptr;
      has_cycle_ |= nodes_[i - 1].is_needed;
    }
    return !(is_map && has_cycle_);
  }

  void AssignStages() {
    std::vector<int> component_of(nodes_.size());
    std::vector<bool> is_heavy;
    for (const std::vector<int>& component : FindComponents(needs_)) {
      const int id = static_cast<int>(is_heavy.size());
      const Node& first = nodes_[component[0]];
      const bool is_serial = component.size() > 1 || !first.is_batchable;
      double cost = 0;
      for (int n : component) {
        component_of[n] = id;
        cost += nodes_[n].cost;
      }
      is_heavy.push_back(is_serial && component.size() > 1 &&
                         (ignore_costs_ || cost >= kLightestPipelineStage));
      int stage = is_serial ? 1 : 0;
      for (int n : component) {
        for (int needed : needs_[n]) {
          if (component_of[needed] == id) continue;
          const int after = nodes_[needed].stage;
          const bool same_kind = (after % 2 == 1) == is_serial;
          stage = std::max(stage, same_kind ? after : after + 1);
          // Two heavy cycles get stages of their own, so that they can overlap.
          if (is_heavy[id] && is_heavy[component_of[needed]])
            stage = std::max(stage, after + 2);
        }
      }
      for (int n : component) nodes_[n].stage = stage;
    }
  }

  int64_t ChooseBlockSize() const {
    double bytes = 1;
    double cost = 1;
    for (const Node& node : nodes_) {
      if (!node.is_needed || node.instruction == nullptr) continue;
      cost += node.cost;
      // A serial stage hands on a block of rows too. A pipeline's is short.
      if (node.stage % 2 == 1 && has_cycle_) continue;
      for (ValueId id : node.instruction->results) {
        if (node.stage % 2 == 1 && !CanHandOn(id)) continue;
        if (rolling_.only_strips.contains(id)) continue;
        // Guesses of several dimensions multiply, and are mostly too large.
        const Type& type = function_.type(id);
        bytes =
            std::max(bytes, type.shape.is_static()
                                ? GuessBytes(type)
                                : kLargestBlockBytes / kLargestPipelinedBlock);
      }
    }
    const double most =
        has_cycle_ ? kLargestPipelinedBlock
                   : std::min<double>(kLargestBlock, kLongestBlockNanos / cost);
    return static_cast<int64_t>(std::bit_floor(
        static_cast<uint64_t>(std::min(most, kLargestBlockBytes / bytes))));
  }

  // Native code pays for no calls, and does what is off a cycle while it waits
  // for what is on it. Blocks would only interrupt it.
  bool IsSmallRecurrence() const {
    double work = 0;
    for (const Node& node : nodes_) {
      if (node.instruction == nullptr) continue;
      const OpDef* op = node.instruction->op;
      if (op != nullptr && op->list_role == ListRole::kPush) continue;
      // A block would save the call of a kernel.
      if (node.stage % 2 == 0 && node.is_needed &&
          !HasNativeForm(*node.instruction))
        return false;
      work += NativeWork(*node.instruction);
    }
    return has_cycle_ && work <= kMostWorkOfANativeLoop;
  }

  // An inner loop counts once, as it is the same in a block.
  double NativeWork(const Instruction& instruction) const {
    const auto is_tensor = [&](ValueId id) {
      return function_.type(id).is_tensor();
    };
    const bool is_op = instruction.opcode == Opcode::kOp;
    if (!(is_op ? !instruction.op->is_random
                : instruction.has_control_regions()) ||
        !std::ranges::all_of(instruction.operands, is_tensor) ||
        !std::ranges::all_of(instruction.results, is_tensor))
      return std::numeric_limits<double>::infinity();
    if (is_op)
      return std::max(costs_.Of(function_, instruction) - kCallNanos, 0.0);
    double work = 0;
    for (const Region& region : instruction.regions) {
      for (const Instruction& inner : region.instructions)
        work += NativeWork(inner);
    }
    return work;
  }

  // In blocks, what it cannot batch becomes a native loop.
  bool IsSmallMap() const {
    double cost = 0;
    bool has_serial_stage = false;
    for (const Node& node : nodes_) {
      if (!node.is_needed || node.stage % 2 == 0) continue;
      has_serial_stage = true;
      if (node.instruction == nullptr || !HasNativeForm(*node.instruction))
        return false;
      for (ValueId id : node.instruction->results) {
        if (GuessBytes(function_.type(id)) > kLargestTinyItemBytes)
          return false;
      }
      cost += node.cost - kCallNanos;
    }
    return !has_cycle_ && has_serial_stage && cost <= kMostWorkOfANativeLoop;
  }

  bool Pays() const {
    if (IsSmallRecurrence()) return false;
    if (IsSmallMap()) return true;
    double gain = 0;
    absl::flat_hash_map<int, double> serial_costs;
    // Each value with the stage that reads it, or with -1 once it is stacked.
    absl::flat_hash_set<std::pair<ValueId, int>> handed_on;
    for (const Node& node : nodes_) {
      if (!node.is_needed) continue;
      if (node.stage % 2 == 1) {
        serial_costs[node.stage] += node.cost;
      } else if (node.is_sink) {
        gain += kCostToStackRow;
      } else {
        // A product of one row is bound by reading its weights, and a block
        // reads them once.
        const Batching rule = node.instruction->op->batching;
        const bool reuses_weights =
            (rule == Batching::kMatrices || rule == Batching::kSamples) &&
            node.reads.size() == 1;
        gain += kCallSaved + (reuses_weights ? node.cost / 4 : 0);
      }
      for (ValueId id : node.reads) {
        const int from = id == body_.arguments[0]
                             ? node.stage
                             : nodes_[producer_.at(id)].stage;
        if (from == node.stage) continue;
        if (from % 2 == 1 && handed_on.emplace(id, -1).second)
          gain -= kCostToStackRow;
        if (node.stage % 2 == 1 && handed_on.emplace(id, node.stage).second)
          gain -= kCostToReadRow;
      }
    }
    const auto is_heavy = [](const auto& stage) {
      return stage.second >= kLightestPipelineStage;
    };
    return gain > kCallSaved ||
           (has_cycle_ && std::ranges::count_if(serial_costs, is_heavy) > 1);
  }

  const Function& function_;
  const Region& body_;
  CostModel& costs_;
  const bool ignore_costs_;
  const std::vector<const Instruction*> sinks_;
  const RollingWindows rolling_;
  absl::flat_hash_set<int>& cyclic_windows_;  // By position.
  std::vector<Node> nodes_;  // The carried values, then the instructions.
  absl::flat_hash_map<ValueId, int> producer_;
  std::vector<std::vector<int>> needs_;
  bool has_cycle_ = false;
};

}  // namespace

bool ReadsCurrentRow(const Function& function, const Region& body,
                     const Instruction& op) {
  return op.IsOp("gather") && op.operands[1] == body.arguments[0] &&
         op.attributes.Get<int64_t>("axis", 0) == 0 &&
         function.type(op.operands[0]).shape.rank() > 0;
}

std::optional<BlockPlan> PlanBlocks(const Function& function,
                                    const Instruction& loop,
                                    std::optional<int64_t> trip_count,
                                    CostModel& costs, bool ignore_costs) {
  absl::flat_hash_set<int> cyclic_windows;
  const auto plan = [&] {
    return Planner(function, loop, costs, ignore_costs, cyclic_windows)
        .Plan(trip_count);
  };
  std::optional<BlockPlan> first = plan();
  return cyclic_windows.empty() ? first : plan();
}

}  // namespace mlrt::internal
