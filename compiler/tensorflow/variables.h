#ifndef MLRT_COMPILER_TENSORFLOW_VARIABLES_H_
#define MLRT_COMPILER_TENSORFLOW_VARIABLES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/tensorflow/checkpoint.h"
#include "compiler/tensorflow/graph.h"

namespace mlrt::internal::tensorflow {

class TensorProto;

// What identifies the variable of a VarHandleOp or a VariableV2.
std::string VariableName(const NodeDef& node);

// A constant need not be stored in full, and many variables may start from it.
inline constexpr int64_t kMostInitialBytes = 256 << 20;

// The values that a SavedModel's variables have once it is loaded. They are
// found by following its restore op and its init op, which are the stages of
// loading, to the assignments that they make, and read only when they are asked
// for.
class InitialValues {
 public:
  // Where an assigned value comes from. With neither a key nor a constant, it
  // is computed.
  struct Source {
    std::optional<std::string_view> key;  // In the checkpoint.
    std::string_view part;
    const TensorProto* constant = nullptr;
    // The nodes of the main graph that may change the variable, as "^name".
    std::vector<std::string> writers;
  };
  // Runs `writers` on what the first `num_stages` stages left, and returns the
  // value that the variable then has.
  using Compute = absl::FunctionRef<absl::StatusOr<Value>(
      const std::vector<std::string>& writers, int num_stages)>;

  explicit InitialValues(std::string checkpoint_prefix = "")
      : prefix_(std::move(checkpoint_prefix)) {}

  // Adds a stage, of what running the node `target` assigns.
  absl::Status Follow(const GraphDef& graph, const Library& library,
                      std::string_view target);
  int num_stages() const { return static_cast<int>(stages_.size()); }

  // The value after the first `num_stages` stages, or none.
  absl::StatusOr<Value> Of(const std::string& variable, int num_stages,
                           Compute compute);
  // What a variable without a value is, for a refusal.
  std::string_view WhyNone() const;

 private:
  struct Assignment {
    Source source;
    Value value;  // Once it has been asked for.
  };

  absl::Status CountBytes(const Shape& shape, DType dtype);

  std::string prefix_;
  std::optional<Checkpoint> checkpoint_;
  std::vector<std::map<std::string, Assignment>> stages_;
  int64_t initial_bytes_ = 0;
};

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_VARIABLES_H_
