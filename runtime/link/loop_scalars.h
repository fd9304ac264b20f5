#ifndef MLRT_RUNTIME_LINK_LOOP_SCALARS_H_
#define MLRT_RUNTIME_LINK_LOOP_SCALARS_H_

#include <optional>
#include <utility>
#include <vector>

#include "runtime/bytecode/module.h"
#include "runtime/link/liveness.h"
#include "runtime/link/scalar_codes.h"

namespace mlrt::internal {

// How the scalar bookkeeping of a `while` can take fewer codes.
struct LoopScalars {
  static LoopScalars Plan(const Function& function, const Region& body,
                          const Liveness& liveness);

  // A next value that can be computed straight into the carried value's
  // register.
  std::vector<std::pair<ValueId, ValueId>> in_place;
  // The back edge, if it can make the comparison that decides the next
  // iteration.
  std::optional<ScalarCode> back_edge;
  std::vector<const Instruction*> left_out;  // The back edge does their work.
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LINK_LOOP_SCALARS_H_
