// The insides of the API's classes. It is not installed.

#ifndef MLRT_API_ACCESS_H_
#define MLRT_API_ACCESS_H_

#include <memory>
#include <new>
#include <vector>

#include "absl/status/statusor.h"
#include "api/mlrt.h"
#include "runtime/exec/executable.h"
#include "runtime/exec/execute_options.h"
#include "runtime/value/value.h"

namespace mlrt {
namespace internal {
class CancelSignal;
class OpRegistry;
class Scheduler;

// What a std::bad_alloc becomes where a program is read, made or written.
inline absl::Status NoMemoryForProgram() {
  return absl::ResourceExhaustedError("out of memory for the model");
}
}  // namespace internal

inline namespace v1 {

struct Program::Impl {
  std::shared_ptr<const internal::OpRegistry> ops;
  std::shared_ptr<const internal::Executable> executable;
  std::shared_ptr<const internal::Taps> taps;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::shared_ptr<const internal::LoopWindows> windows = nullptr;  // If tuned.
};

struct Access {
  static const internal::Value& Unwrap(const Tensor& tensor) {
    return *std::launder(
        reinterpret_cast<const internal::Value*>(tensor.storage_));
  }
  static Tensor Wrap(internal::Value tensor);

  // `module` was made with `ops`.
  static absl::StatusOr<Program> MakeProgram(
      internal::Module module, std::shared_ptr<const internal::OpRegistry> ops);
  static const internal::Executable& ExecutableOf(const Program& program) {
    return *program.impl_->executable;
  }
  static const internal::Taps& TapsOf(const Program& program) {
    return *program.impl_->taps;
  }
  static const internal::LoopWindows* WindowsOf(const Program& program) {
    return program.impl_->windows.get();
  }
  static Program WithWindows(const Program& program,
                             internal::LoopWindows windows);
  // Checks the inputs, and puts them in the order of the parameters.
  static absl::Status BindInputs(const Program& program, const Values& inputs,
                                 absl::Span<internal::Value> arguments);

  static const std::shared_ptr<internal::Scheduler>& SchedulerOf(
      const Runtime& runtime);
  static internal::CancelSignal& SignalOf(const Cancellation& cancellation);
  static OpCall MakeOpCall(const std::shared_ptr<internal::AsyncCall>& call);
  static Iteration MakeIteration(Values outputs,
                                 std::shared_ptr<internal::Answer> go_on);
};

}  // namespace v1
}  // namespace mlrt

#endif  // MLRT_API_ACCESS_H_
