// Puts a graph's nodes in an order that keeps every edge, control edges
// included, and rebuilds V1 control flow as nested loops and branches.

#ifndef MLRT_COMPILER_TENSORFLOW_SCHEDULE_H_
#define MLRT_COMPILER_TENSORFLOW_SCHEDULE_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/tensorflow/graph.h"

namespace mlrt::internal::tensorflow {

struct Loop;
struct Choice;
// A node to lower, a loop or a choice. The Enters, Switches and LoopConds among
// the nodes just pass on their first input.
using Statement = std::variant<int, Loop, Choice>;
using Block = std::vector<Statement>;

struct Loop {
  struct Carried {
    int merge;  // The node that holds it during an iteration.
    Edge initial;
    Edge next;
    std::vector<int> exits;
  };

  std::string name;
  int64_t parallel_iterations = 0;
  std::vector<Carried> carried;
  Block test;
  Edge condition;
  Block body;
};

struct Choice {
  struct Result {
    int merge;
    std::vector<int>
        inputs;  // For each branch, which input of the Merge it gives.
  };

  Edge selector;
  bool is_indexed = false;  // Otherwise branch 0 is for false.
  std::vector<Block> branches;
  std::vector<Result> results;
};

absl::StatusOr<Block> Schedule(const Graph& graph);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_SCHEDULE_H_
