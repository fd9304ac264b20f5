#include "compiler/tensorflow/importer.h"

#include <string>
#include <vector>

#include "compiler/ir/infer_types.h"
#include "compiler/tensorflow/bodies.h"
#include "compiler/tensorflow/graph_importer.h"
#include "compiler/tensorflow/lowering.h"
#include "compiler/tensorflow/model.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/verifier.h"

namespace mlrt::internal {

absl::StatusOr<Module> ImportTensorFlow(const std::string& path,
                                        const TensorFlowOptions& options,
                                        const OpRegistry& ops) {
  MLRT_ASSIGN_OR_RETURN(tensorflow::Model model,
                        tensorflow::ReadModel(path, options));
  if (model.outputs.empty()) return Invalid("the graph has no output");
  MLRT_ASSIGN_OR_RETURN(const tensorflow::Bodies bodies,
                        tensorflow::PrepareBodies(model.graph, model.library));
  // A variable is a constant until an import finds that it is assigned. What
  // that import made of its earlier reads is then wrong, and it is repeated.
  tensorflow::Discoveries discoveries;
  while (true) {
    const size_t num_known = discoveries.size();
    absl::StatusOr<Module> module =
        tensorflow::GraphImporter(model, bodies, discoveries, ops,
                                  ValueLimit(path))
            .Import();
    if (discoveries.size() > num_known) continue;
    MLRT_RETURN_IF_ERROR(module.status());
    MLRT_RETURN_IF_ERROR(InferTypes(*module));
    MLRT_RETURN_IF_ERROR(Verify(*module));
    return module;
  }
}

std::vector<std::string> SupportedTensorFlowOps() {
  return tensorflow::LoweredOps();
}

}  // namespace mlrt::internal
