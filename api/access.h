// The insides of the API's classes. It is not installed.

#ifndef MLRT_API_ACCESS_H_
#define MLRT_API_ACCESS_H_

#include <memory>
#include <new>
#include <vector>

#include "absl/status/statusor.h"
#include "api/mlrt.h"
#include "runtime/exec/executable.h"
#include "runtime/value/value.h"

namespace mlrt {
inline namespace v1 {

struct Program::Impl {
  std::unique_ptr<const internal::Executable> executable;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct Access {
  static const internal::Value& Unwrap(const Tensor& tensor) {
    return *std::launder(
        reinterpret_cast<const internal::Value*>(tensor.storage_));
  }
  static Tensor Wrap(internal::Value tensor);

  static absl::StatusOr<Program> MakeProgram(internal::Module module);
  static const internal::Executable& ExecutableOf(const Program& program) {
    return *program.impl_->executable;
  }
  // Checks the inputs, and puts them in the order of the parameters.
  static absl::Status BindInputs(const Program& program, const Values& inputs,
                                 absl::Span<internal::Value> arguments);

  // `variables` may be null.
  static absl::StatusOr<Values> Run(const Runtime& runtime,
                                    const Program& program,
                                    const Values& inputs,
                                    const RunOptions& options,
                                    std::vector<internal::Value>* variables);
};

}  // namespace v1
}  // namespace mlrt

#endif  // MLRT_API_ACCESS_H_
