#include "compiler/passes/components.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

namespace mlrt::internal {

// Tarjan's algorithm, with a stack of its own so that a long chain is safe.
std::vector<std::vector<int>> FindComponents(
    const std::vector<std::vector<int>>& needs) {
  constexpr int kUnseen = -1;
  constexpr int kDone = std::numeric_limits<int>::max();
  std::vector<std::vector<int>> components;
  std::vector<int> order(needs.size(), kUnseen);
  std::vector<int> lowest(needs.size());
  std::vector<int> open;
  std::vector<std::pair<int, size_t>> path;  // A node, and its next edge.
  int num_seen = 0;
  const auto enter = [&](int node) {
    order[node] = lowest[node] = num_seen++;
    open.push_back(node);
    path.emplace_back(node, 0);
  };
  for (int root = 0; root < std::ssize(needs); ++root) {
    if (order[root] == kUnseen) enter(root);
    while (!path.empty()) {
      const auto [node, edge] = path.back();
      if (edge < needs[node].size()) {
        ++path.back().second;
        const int next = needs[node][edge];
        if (order[next] == kUnseen) {
          enter(next);
        } else {
          lowest[node] = std::min(lowest[node], order[next]);
        }
        continue;
      }
      path.pop_back();
      if (!path.empty())
        lowest[path.back().first] =
            std::min(lowest[path.back().first], lowest[node]);
      if (lowest[node] != order[node]) continue;
      std::vector<int>& component = components.emplace_back();
      do {
        order[component.emplace_back(open.back())] = kDone;
        open.pop_back();
      } while (component.back() != node);
    }
  }
  return components;
}

}  // namespace mlrt::internal
