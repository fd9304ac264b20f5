#ifndef MLRT_RUNTIME_INTERPRETER_ATTEMPT_OPTIONS_H_
#define MLRT_RUNTIME_INTERPRETER_ATTEMPT_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "runtime/interpreter/subscriber.h"

namespace mlrt::internal {

inline constexpr int64_t kAutoWindow = 0;

// By LoopNameOf().
using LoopWindows = absl::flat_hash_map<std::string, int64_t>;

// Those of a run's options that matter while its code runs.
struct AttemptOptions {
  int64_t max_memory;
  std::optional<int64_t> window;
  const LoopWindows* loop_windows;
  Subscriber* subscriber;
  uint64_t seed;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_INTERPRETER_ATTEMPT_OPTIONS_H_
