// What the IR alone says of the regions that may become routines.

#ifndef MLRT_RUNTIME_NATIVE_CANDIDATES_H_
#define MLRT_RUNTIME_NATIVE_CANDIDATES_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal::native {

// With more elements, the loops of a fused op are as fast, and cost no code.
inline constexpr int64_t kLargestWholeOp = 512;

bool IsPush(const Instruction& instruction);

// What the types alone say against making a `while`, or an op with a body,
// native. It takes time in proportion to the instruction's size.
absl::Status CheckCandidate(const Function& function,
                            const Instruction& instruction);

// The values that Routine::ports stand for.
std::vector<ValueId> PortsOf(const Function& function,
                             const Instruction& candidate);

// For each value that a candidate loop carries: whether its next one comes from
// it by updates alone.
enum class Update : uint8_t { kNone, kAtConstantIndices, kAtComputedIndices };
std::vector<Update> UpdatesOf(const Function& function,
                              const Instruction& loop);

}  // namespace mlrt::internal::native

#endif  // MLRT_RUNTIME_NATIVE_CANDIDATES_H_
