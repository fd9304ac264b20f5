// Reads a model's file, and picks the graph, the inputs and the outputs that
// the options ask for.

#ifndef MLRT_COMPILER_TENSORFLOW_MODEL_H_
#define MLRT_COMPILER_TENSORFLOW_MODEL_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/tensorflow/graph.h"
#include "compiler/tensorflow/importer.h"
#include "compiler/tensorflow/variables.h"
#include "runtime/value/type.h"

namespace mlrt::internal::tensorflow {

struct Model {
  struct Input {
    std::string name;
    absl::StatusOr<Type> type;
  };

  std::shared_ptr<const void> protos;  // The rest points into them.
  const GraphDef* def = nullptr;
  Library library;
  Graph graph;
  std::vector<Input> inputs;         // For the graph's arguments.
  std::vector<std::string> outputs;  // The names of its results.
  InitialValues variables;
};

absl::StatusOr<Model> ReadModel(const std::string& path,
                                const TensorFlowOptions& options);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_MODEL_H_
