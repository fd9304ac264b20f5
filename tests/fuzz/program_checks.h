// What must hold of every verified module. A check that fails aborts.

#ifndef MLRT_TESTS_FUZZ_PROGRAM_CHECKS_H_
#define MLRT_TESTS_FUZZ_PROGRAM_CHECKS_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {
// Its text assembles to the same bytes as it does.
void CheckTextKeepsBytes(const Module& module);

using Outcome = absl::StatusOr<std::vector<Value>>;

// Runs it on made-up inputs, which depend only on their types. The outputs must
// fit their types, and another schedule must give the same outcome. Returns
// nothing if the deadline or the memory limit decided it.
std::optional<Outcome> CheckRuns(Module module);

// Apart from the signs of zeros and the bits of NaNs, which passes may change.
bool SameNumbers(const std::vector<Value>& a, const std::vector<Value>& b);

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_FUZZ_PROGRAM_CHECKS_H_
