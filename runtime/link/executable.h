#ifndef MLRT_RUNTIME_LINK_EXECUTABLE_H_
#define MLRT_RUNTIME_LINK_EXECUTABLE_H_

#include <map>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "runtime/bytecode/module.h"
#include "runtime/link/linked_program.h"

namespace mlrt::internal {

// A module that is verified and linked. Any number of runs may share it.
class Executable : public LinkedProgram {
 public:
  static absl::StatusOr<std::unique_ptr<const Executable>> Load(Module module);

  // The same program, linked with `options` on first use. It shares the module
  // and the packed weights, and lives as long as this does.
  absl::StatusOr<const Executable*> Variant(const LinkOptions& options) const;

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

#endif  // MLRT_RUNTIME_LINK_EXECUTABLE_H_
