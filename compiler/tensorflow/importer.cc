#include "compiler/tensorflow/importer.h"

#include <string>
#include <vector>

#include "compiler/ir/infer_types.h"
#include "compiler/tensorflow/bodies.h"
#include "compiler/tensorflow/graph_importer.h"
#include "compiler/tensorflow/initializer.h"
#include "compiler/tensorflow/lowering.h"
#include "compiler/tensorflow/model.h"
#include "compiler/tensorflow/tensorflow.pb.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/verifier.h"

namespace mlrt::internal {
namespace tensorflow {
namespace {

// Imports a model, and the parts of its init op that compute its variables.
class Importer {
 public:
  Importer(Model& model, const OpRegistry& ops, ValueLimit value_limit)
      : model_(model), ops_(ops), value_limit_(value_limit) {}

  // The variables of `part` start as that many stages of loading leave them.
  absl::StatusOr<Module> Import(const Model& part, int num_stages) {
    MLRT_ASSIGN_OR_RETURN(const Bodies bodies,
                          PrepareBodies(part.graph, part.library));
    const auto initial_value = [&](const std::string& variable) {
      return InitialValue(variable, num_stages);
    };
    const GraphImporter::Context context = {
        ops_, value_limit_, steps_, initial_value, model_.variables.WhyNone()};
    // A variable is a constant until an import finds that it is assigned. What
    // that import made of its earlier reads is then wrong, and it is repeated.
    Discoveries discoveries;
    while (true) {
      const size_t num_known = discoveries.size();
      absl::StatusOr<Module> module =
          GraphImporter(part, bodies, discoveries, context).Import();
      if (discoveries.size() == num_known) return module;
    }
  }

 private:
  absl::StatusOr<Value> InitialValue(const std::string& variable,
                                     int num_stages) {
    return model_.variables.Of(
        variable, num_stages,
        [&](const std::vector<std::string>& writers, int num_earlier) {
          return Compute(variable, writers, num_earlier);
        });
  }

  absl::StatusOr<Value> Compute(const std::string& variable,
                                const std::vector<std::string>& writers,
                                int num_stages) {
    steps_ += model_.def->node_size() + std::ssize(model_.library);
    Model part = {.library = model_.library, .variables = InitialValues()};
    MLRT_ASSIGN_OR_RETURN(part.graph,
                          PruneGraph(*model_.def, part.library, {}, writers));
    MLRT_ASSIGN_OR_RETURN(const Module module, Import(part, num_stages));
    MLRT_ASSIGN_OR_RETURN(auto values, RunInitializer(module, nanos_));
    const Value& has_value = values[HasValueFlag(variable)];
    if (!has_value.is_none() && has_value.IntAt(0) == 0) return Value();
    if (!values[variable].is_none()) return values[variable];
    return InitialValue(variable, num_stages);  // The writers only read it.
  }

  Model& model_;
  const OpRegistry& ops_;
  const ValueLimit value_limit_;
  int64_t steps_ = 0;
  double nanos_ = 0;
};

}  // namespace
}  // namespace tensorflow

absl::StatusOr<Module> ImportTensorFlow(const std::string& path,
                                        const TensorFlowOptions& options,
                                        const OpRegistry& ops) {
  MLRT_ASSIGN_OR_RETURN(tensorflow::Model model,
                        tensorflow::ReadModel(path, options));
  if (model.outputs.empty()) return Invalid("the graph has no output");
  MLRT_ASSIGN_OR_RETURN(Module module,
                        tensorflow::Importer(model, ops, ValueLimit(path))
                            .Import(model, model.variables.num_stages()));
  MLRT_RETURN_IF_ERROR(InferTypes(module));
  MLRT_RETURN_IF_ERROR(Verify(module));
  return module;
}

std::vector<std::string> SupportedTensorFlowOps() {
  return tensorflow::LoweredOps();
}

}  // namespace mlrt::internal
