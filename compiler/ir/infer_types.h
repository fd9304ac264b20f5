#ifndef MLRT_COMPILER_IR_INFER_TYPES_H_
#define MLRT_COMPILER_IR_INFER_TYPES_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {

struct InferOptions {
  // How often a loop's body is gone through before the shapes that still
  // change are widened to unknown.
  int max_sweeps = 10;
  bool widening_is_an_error = false;
  std::vector<std::string>* warnings = nullptr;
};

// Recomputes the shape of every value from the entry function's parameters, as
// exactly as the rules allow. A carried value gets the narrowest shape that
// covers its start and all that the body yields; a function's parameters cover
// all its calls. The module must be valid but for its shapes.
absl::Status InferTypes(Module& module, const InferOptions& options = {});

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_IR_INFER_TYPES_H_
