// A model's graph and the functions that it calls, ready to be inlined.

#ifndef MLRT_COMPILER_TENSORFLOW_BODIES_H_
#define MLRT_COMPILER_TENSORFLOW_BODIES_H_

#include <map>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/tensorflow/graph.h"
#include "compiler/tensorflow/schedule.h"

namespace mlrt::internal::tensorflow {

struct Bodies {
  struct Function {
    Graph graph;
    Block block;
    int number = 0;  // Stands for its name, which may be long.
  };

  Block main;
  std::map<std::string_view, Function> functions;
};

// Prunes and schedules each function once. It refuses those that recurse, nest
// too deeply or expand too far, before anything is built.
absl::StatusOr<Bodies> PrepareBodies(const Graph& main, const Library& library);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_BODIES_H_
