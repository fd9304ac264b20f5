// Linear scan, after Poletto and Sarkar. What it spills is the value that is
// used least for the time that it would hold a register.

#include "runtime/native/registers.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

namespace mlrt::internal::native {
namespace {

using Kind = Home::Kind;

constexpr float kTripsOfALoop = 8;
// A spilled variable puts a store and a load on a loop's longest chain.
constexpr float kWeightOfAVariable = 16;

class Allocator {
 public:
  explicit Allocator(Graph& graph)
      : graph_(graph),
        size_(static_cast<Id>(graph.nodes().size())),
        homes_(size_),
        uses_(size_),
        weights_(size_) {
    FindLoops();
    FindUses();
  }

  void AssignRegisters(bool of_vectors, uint32_t free) {
    std::vector<Id> active;
    for (Id id = 0; id < size_; ++id) {
      if (!Needs(id, Kind::kSlot, of_vectors)) continue;
      std::erase_if(active, [&](Id other) {
        if (homes_[other].last_use > id) return false;
        free |= 1U << homes_[other].index;
        return true;
      });
      if (free == 0) {
        const auto victim = std::ranges::min_element(
            active, {}, [&](Id other) { return Density(other, id); });
        if (Density(*victim, id) >= Density(id, id)) continue;
        free = 1U << homes_[*victim].index;
        homes_[*victim].kind = Kind::kSlot;
        active.erase(victim);
      }
      homes_[id].kind = Kind::kRegister;
      homes_[id].index = Choose(id, free);
      free &= ~(1U << homes_[id].index);
      active.push_back(id);
    }
  }

  void AssignSlots(bool of_vectors) {
    using Taken = std::pair<Id, int32_t>;  // Until when, and where.
    std::priority_queue<Taken, std::vector<Taken>, std::greater<>> taken;
    for (Id id = 0; id < size_; ++id) {
      if (!Needs(id, Kind::kSlot, of_vectors)) continue;
      Home& home = homes_[id];
      if (!taken.empty() && taken.top().first <= id) {
        home.index = taken.top().second;
        taken.pop();
      } else {
        home.index = static_cast<int32_t>(
            graph_.Reserve(of_vectors ? kMostVectorBytes : 8).offset);
      }
      taken.emplace(home.last_use, home.index);
    }
  }

  std::vector<Home> TakeHomes() { return std::move(homes_); }

 private:
  struct Loop {
    Id top;
    Id back_edge;
  };

  bool Needs(Id id, Kind kind, bool of_vectors) const {
    return homes_[id].kind == kind && graph_[id].is_vector() == of_vectors;
  }

  void FindLoops() {
    std::vector<Id> places(graph_.num_labels(), kNoId);
    for (Id id = 0; id < size_; ++id) {
      const Node& node = graph_[id];
      if (node.op == Op::kLabel) places[node.immediate] = id;
      if ((node.op == Op::kJump || node.op == Op::kBranch) &&
          places[node.immediate] != kNoId)
        loops_.push_back({places[node.immediate], id});
    }
  }

  // Leaves each node that needs a home with a slot.
  void FindUses() {
    for (Id id = size_ - 1; id >= 0; --id) {
      const Node& node = graph_[id];
      Home& home = homes_[id];
      if (uses_[id] == 0 && !node.has_effect()) continue;
      float frequency = 1;
      // Inner loops end first, so the last that matches is the outermost.
      for (const Loop& loop : loops_) {
        if (loop.top < id && id <= loop.back_edge) frequency *= kTripsOfALoop;
        if (id < loop.top && loop.top < home.last_use)
          home.last_use = std::max(home.last_use, loop.back_edge);
      }
      const bool folds = node.op == Op::kLoad && node.is_vector() &&
                         uses_[id] == 1 && graph_.MayPutOff(id, home.last_use);
      home.kind = !node.needs_code() || uses_[id] == 0 ? Kind::kNone
                  : folds                              ? Kind::kFolded
                                                       : Kind::kSlot;
      for (Id input : node.in) {
        if (input == kNoId) continue;
        ++uses_[input];
        weights_[input] += frequency;
        Id& last_use = homes_[input].last_use;
        last_use = std::max(last_use, folds ? home.last_use : id);
        if (node.op == Op::kAssign && input == node.in[0])
          weights_[input] += kWeightOfAVariable * frequency;
      }
    }
  }

  float Density(Id id, Id now) const {
    return weights_[id] / static_cast<float>(homes_[id].last_use - now + 1);
  }

  // Many instructions overwrite an operand, so that one's register saves a
  // move.
  int Choose(Id id, uint32_t free) const {
    const Node& node = graph_[id];
    const bool accumulates = node.op >= Op::kMulAdd && node.op <= Op::kMulSub;
    const Id input = node.in[accumulates ? 2 : 0];
    if (input != kNoId && Needs(input, Kind::kRegister, node.is_vector()) &&
        (free >> homes_[input].index & 1) != 0)
      return homes_[input].index;
    return std::countr_zero(free);
  }

  Graph& graph_;
  const Id size_;
  std::vector<Loop> loops_;
  std::vector<Home> homes_;  // These three are by node.
  std::vector<int> uses_;
  std::vector<float> weights_;
};

}  // namespace

std::vector<Home> AssignHomes(Graph& graph, uint32_t integer_registers,
                              uint32_t vector_registers) {
  Allocator allocator(graph);
  for (const bool of_vectors : {false, true}) {
    allocator.AssignRegisters(
        of_vectors, of_vectors ? vector_registers : integer_registers);
    allocator.AssignSlots(of_vectors);
  }
  return allocator.TakeHomes();
}

}  // namespace mlrt::internal::native
