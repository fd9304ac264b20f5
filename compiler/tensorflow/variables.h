#ifndef MLRT_COMPILER_TENSORFLOW_VARIABLES_H_
#define MLRT_COMPILER_TENSORFLOW_VARIABLES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "compiler/tensorflow/checkpoint.h"
#include "compiler/tensorflow/graph.h"

namespace mlrt::internal::tensorflow {

class TensorProto;

// What identifies the variable of a VarHandleOp or a VariableV2.
std::string VariableName(const NodeDef& node);

// The values that a SavedModel's variables have once it is loaded. They are
// found by following its restore op and its init op to the assignments that
// they make, and read only when they are asked for.
class InitialValues {
 public:
  // Where an assigned value comes from. With neither, it is computed.
  struct Source {
    std::optional<std::string_view> key;  // In the checkpoint.
    std::string_view part;
    const TensorProto* constant = nullptr;
  };

  explicit InitialValues(std::string checkpoint_prefix = "")
      : prefix_(std::move(checkpoint_prefix)) {}

  // Notes what running the node `target` assigns.
  absl::Status Follow(const GraphDef& graph, const Library& library,
                      std::string_view target);

  absl::StatusOr<Value> Of(const std::string& variable);

 private:
  std::string prefix_;
  std::optional<Checkpoint> checkpoint_;
  std::map<std::string, Source> sources_;
  std::map<std::string, Value> values_;
  int64_t constant_bytes_ = 0;
};

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_VARIABLES_H_
