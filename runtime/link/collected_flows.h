#ifndef MLRT_RUNTIME_LINK_COLLECTED_FLOWS_H_
#define MLRT_RUNTIME_LINK_COLLECTED_FLOWS_H_

#include <optional>
#include <vector>

#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// A flow of a pmap whose body does no more with it than this:
//
//   %list = await %future
//   %next = list_push %list, %element  // Or list_push_rows or list_set.
//   set %promise, %next
//
// The loop can gather such elements in any order, and put them in order later.
struct CollectedFlow {
  const Instruction* await;
  const Instruction* update;
  const Instruction* set;
};

std::vector<std::optional<CollectedFlow>> FindCollectedFlows(
    const Function& body, int num_flows);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LINK_COLLECTED_FLOWS_H_
