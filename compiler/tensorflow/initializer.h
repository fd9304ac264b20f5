// Runs the part of a SavedModel's init op that computes a variable.

#ifndef MLRT_COMPILER_TENSORFLOW_INITIALIZER_H_
#define MLRT_COMPILER_TENSORFLOW_INITIALIZER_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal::tensorflow {

// What the variables hold after one run of a module as GraphImporter makes it:
// one function, with no inputs. `nanos` is the estimated time that the model's
// initializers have taken, which is bounded, as their memory is.
absl::StatusOr<std::map<std::string, Value>> RunInitializer(
    const Module& module, double& nanos);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_INITIALIZER_H_
