#ifndef MLRT_RUNTIME_EXEC_EXECUTABLE_H_
#define MLRT_RUNTIME_EXEC_EXECUTABLE_H_

#include <deque>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/bytecode/module.h"
#include "runtime/exec/code.h"

namespace mlrt::internal {

// A module that is verified, linked and has its weights packed. It is
// immutable, so any number of runs may share it.
struct Executable {
  static absl::StatusOr<std::unique_ptr<const Executable>> Load(Module module);

  const LinkedFunction& entry() const { return functions.front(); }

  Module module;
  std::deque<LinkedFunction> functions;
  std::vector<std::shared_ptr<const PackedConstant>> packed_constants;
  std::vector<bool> variable_is_assigned;
  // Whether a fiber may wait for a promise that later code sets. Only then can
  // the serial run differ from program order.
  bool waits_for_later_work = false;
};

// Makes a constant or an input external. Nothing writes to such a tensor, so
// kernels may keep views of its rows in place of copies.
absl::Status MakeExternal(Value& tensor);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_EXECUTABLE_H_
