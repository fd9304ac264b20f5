#ifndef MLRT_RUNTIME_EXEC_EXECUTABLE_H_
#define MLRT_RUNTIME_EXEC_EXECUTABLE_H_

#include <deque>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "runtime/bytecode/module.h"
#include "runtime/exec/code.h"
#include "runtime/exec/subscriber.h"

namespace mlrt::internal {

class Packings;

// What to link into the code besides the program itself. A run that needs none
// of it pays nothing.
struct LinkOptions {
  const Taps* taps = nullptr;  // For a run with a subscriber.
  bool has_probes = false;     // For a run with a recorder.
  std::string_view entry = kEntryFunction;

  auto operator<=>(const LinkOptions&) const = default;
};

// An op, an await or a loop that a measured run records (recorder.h).
struct Probe {
  const Function* function;
  const Instruction* instruction;
  // Of an await: which operand, and whether the function was given that future,
  // as it is a carried value's.
  int operand = 0;
  bool awaits_parameter = false;
};
inline constexpr int kNoProbe = -1;

// A module that is verified and linked. Any number of runs may share it.
class Executable {
 public:
  static absl::StatusOr<std::unique_ptr<const Executable>> Load(Module module);

  // The same program, linked with `options` on first use. It shares the module
  // and the packed weights, and lives as long as this does.
  absl::StatusOr<const Executable*> Variant(const LinkOptions& options) const;

  const LinkedFunction& entry() const { return functions.front(); }

  const Module& module;
  Packings& packings;
  const LinkOptions link_options;
  std::deque<LinkedFunction> functions;
  std::vector<Probe> probes;
  std::vector<bool> variable_is_assigned;
  // Whether a fiber may wait for a promise that later code sets. Only then can
  // the serial run differ from program order.
  bool waits_for_later_work = false;

 private:
  struct Shared;

  Executable(std::shared_ptr<Shared> shared, const LinkOptions& options);
  static absl::StatusOr<std::unique_ptr<const Executable>> Make(
      std::shared_ptr<Shared> shared, const LinkOptions& options);

  const std::shared_ptr<Shared> shared_;
  mutable absl::Mutex mutex_;
  mutable std::map<LinkOptions, std::unique_ptr<const Executable>> variants_
      ABSL_GUARDED_BY(mutex_);
};

// Makes a constant or an input external. Nothing writes to such a tensor, so
// kernels may keep views of its rows in place of copies.
absl::Status MakeExternal(Value& tensor);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_EXECUTABLE_H_
