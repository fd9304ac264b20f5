#ifndef MLRT_TOOLS_TIMING_H_
#define MLRT_TOOLS_TIMING_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace mlrt::tools {

struct Timing {
  std::string ToText() const;
  std::string ToJson() const;

  int clients = 0;
  int64_t runs = 0;
  double median_ms = 0;
  double p99_ms = 0;
  double runs_per_second = 0;
};

// Has `clients` threads each call `run` again and again, and at least once,
// until `duration` has passed or a call fails.
absl::StatusOr<Timing> TimeRuns(absl::FunctionRef<absl::Status()> run,
                                absl::Duration duration, int clients);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_TIMING_H_
