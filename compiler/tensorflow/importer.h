#ifndef MLRT_COMPILER_TENSORFLOW_IMPORTER_H_
#define MLRT_COMPILER_TENSORFLOW_IMPORTER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/bytecode/module.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {

struct TensorFlowOptions {
  // For a SavedModel. By default "serving_default", or the only signature.
  std::string signature;
  // For a SavedModel. By default {"serve"}, or the tags of its only graph.
  std::vector<std::string> tags;
  // Nodes, as "name" or "name:1", that are inputs. So is any other placeholder
  // that the fetches reach.
  std::vector<std::string> feeds;
  // Nodes that are the outputs, in place of a signature. In a frozen graph, by
  // default those that no other node reads.
  std::vector<std::string> fetches;
};

// Reads a frozen GraphDef, or the saved_model.pb of a SavedModel, as a verified
// module with only serial loops. Gives Unimplemented, with a list of all that
// is missing, for a model that mlrt does not support, and InvalidArgument for
// one that is malformed.
absl::StatusOr<Module> ImportTensorFlow(const std::string& path,
                                        const TensorFlowOptions& options,
                                        const OpRegistry& ops);

// The names of the ops that ImportTensorFlow() takes, sorted.
std::vector<std::string> SupportedTensorFlowOps();

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_TENSORFLOW_IMPORTER_H_
