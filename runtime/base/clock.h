#ifndef MLRT_RUNTIME_BASE_CLOCK_H_
#define MLRT_RUNTIME_BASE_CLOCK_H_

#include <chrono>
#include <cstdint>

#include "absl/time/time.h"

namespace mlrt::internal {

// Nanoseconds on a clock that never jumps, unlike absl::Now(). Its epoch means
// nothing.
inline int64_t SteadyNow() {
  return std::chrono::nanoseconds(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

inline absl::Time Now() { return absl::FromUnixNanos(SteadyNow()); }

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BASE_CLOCK_H_
