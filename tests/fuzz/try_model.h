#ifndef MLRT_TESTS_FUZZ_TRY_MODEL_H_
#define MLRT_TESTS_FUZZ_TRY_MODEL_H_

#include <string>

#include "api/compiler.h"

namespace mlrt::internal {

// Loads a model and, if it is accepted, runs it briefly on small inputs. It
// aborts on an error that only a fault of ours can cause.
void TryModel(const std::string& path, const CompileOptions& options = {});

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_FUZZ_TRY_MODEL_H_
