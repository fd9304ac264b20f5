#ifndef MLRT_API_ENTRY_H_
#define MLRT_API_ENTRY_H_

#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "api/mlrt.h"
#include "runtime/bytecode/module.h"
#include "runtime/link/streamed_outputs.h"

namespace mlrt::internal {

// A function at which runs start, as the API sees it.
class Entry {
 public:
  // `module` is verified, and outlives this.
  Entry(const Module& module, const Function& function);

  std::string_view name() const { return function_.name; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const StreamedOutputs& streamed() const { return streamed_; }

  // Checks the inputs, and puts them in the order of the parameters.
  absl::Status Bind(const Values& inputs, absl::Span<Value> arguments) const;
  // Replaces borrowed arguments with copies, where a host that wrote to them
  // meanwhile could make the run crash.
  absl::Status Shield(absl::Span<Value> arguments) const;

 private:
  const Function& function_;
  const StreamedOutputs streamed_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<int> shielded_;  // Parameters.
};

}  // namespace mlrt::internal

#endif  // MLRT_API_ENTRY_H_
