#include "runtime/exec/auto_window.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace mlrt::internal {

void OverlapGauge::OnRecruit(int64_t now) {
  if (!is_measuring() && !is_resting()) began_at_ = now;
}

void OverlapGauge::OnIteration(int64_t now, int64_t nanos_worked) {
  nanos_worked_ += nanos_worked;
  if (++num_iterations_ < kIterationsMeasured) return;
  num_iterations_ = 0;
  const int64_t elapsed = now - std::exchange(began_at_, now);
  const auto worked = static_cast<double>(std::exchange(nanos_worked_, 0));
  if (worked >= kLeastOverlap * static_cast<double>(elapsed) ||
      elapsed > kIterationsMeasured * kLongestShortIteration) {
    next_rest_ = kShortestRest;
    return;
  }
  began_at_ = -1;
  rest_ = std::exchange(next_rest_, std::min(4 * next_rest_, kLongestRest));
}

}  // namespace mlrt::internal
