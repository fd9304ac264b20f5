#ifndef MLRT_RUNTIME_BASE_CLOCK_H_
#define MLRT_RUNTIME_BASE_CLOCK_H_

#include <chrono>

#include "absl/time/time.h"

namespace mlrt::internal {

// A clock that never jumps, unlike absl::Now(). Its epoch means nothing.
inline absl::Time Now() {
  return absl::UnixEpoch() +
         absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BASE_CLOCK_H_
