#ifndef MLRT_COMPILER_PASSES_COMPONENTS_H_
#define MLRT_COMPILER_PASSES_COMPONENTS_H_

#include <vector>

namespace mlrt::internal {

// The strongly connected components of the graph in which node `n` depends on
// the nodes `needs[n]`. Each component comes after all that it depends on.
std::vector<std::vector<int>> FindComponents(
    const std::vector<std::vector<int>>& needs);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_PASSES_COMPONENTS_H_
