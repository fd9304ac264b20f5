#include "runtime/native/latency.h"

#include <algorithm>
#include <cstdint>
#include <vector>

namespace mlrt::internal::native {
namespace {

// Whether a shuffle moves words between the blocks of 16 bytes.
bool CrossesBlocks(const Pattern& words) {
  for (int i = 0; i < std::ssize(words); ++i) {
    if (words[i] != kAnyWord && words[i] % kSecondSource / 4 != i / 4)
      return true;
  }
  return false;
}

// Roughly as on a Zen 5.
int CyclesOf(const Graph& graph, const Node& node, int crossing_cycles) {
  if (!node.needs_code() || node.op == Op::kVariable) return 0;
  if (!node.is_vector()) return 1;
  switch (node.op) {
    case Op::kShuffle:
      return CrossesBlocks(graph.pattern(node)) ? crossing_cycles : 2;
    case Op::kMul:
    case Op::kMulAdd:
    case Op::kNegMulAdd:
    case Op::kMulSub:
      return 4;
    case Op::kDiv:
    case Op::kSqrt:
      return 12;
    default:
      return 2;
  }
}

// What each iteration adds to the longest chain through the loop's variables.
int ChainCycles(const Graph& graph, Id top, int crossing_cycles) {
  std::vector<int> ready(graph.nodes().size());
  const auto iterate_twice = [&] {
    for (int iteration = 0; iteration < 2; ++iteration) {
      for (Id id = top; id < std::ssize(ready); ++id) {
        const Node& node = graph[id];
        if (node.op == Op::kAssign) ready[node.in[0]] = ready[node.in[1]];
        if (node.has_effect()) continue;
        int start = 0;
        for (Id input : node.in) {
          if (input != kNoId) start = std::max(start, ready[input]);
        }
        ready[id] = start + CyclesOf(graph, node, crossing_cycles);
      }
    }
    return std::ranges::max(ready);
  };
  const int before = iterate_twice();
  return (iterate_twice() - before) / 2;
}

}  // namespace

bool PrefersNarrowerVectors(const Graph& graph, Id top) {
  // A larger routine would take too long to make twice.
  constexpr size_t kMostNodes = 1000;
  if (graph.has_calls() || graph.nodes().size() > kMostNodes) return false;
  int narrow = 0;
  int wide = 0;
  for (Id id = top; id < std::ssize(graph.nodes()); ++id) {
    if (graph[id].needs_code() && graph[id].is_vector())
      ++(graph[id].bytes == kMostVectorBytes ? wide : narrow);
  }
  if (wide == 0) return false;
  constexpr int kInstructionsPerCycle = 2;
  const int cycles = ChainCycles(graph, top, /*crossing_cycles=*/3);
  return narrow + 2 * wide <= kInstructionsPerCycle * cycles &&
         cycles + cycles / 16 < ChainCycles(graph, top, /*crossing_cycles=*/5);
}

}  // namespace mlrt::internal::native
