#include "runtime/loops/auto_window.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>

namespace mlrt::internal {

namespace {

constexpr int64_t kFewestSampledIterations = 8;
// A wide window holds much work that has not ended, so its samples are longer.
constexpr int64_t kSampledIterationsPerWidening = 24;
constexpr int64_t kShortestSample = 200'000;
constexpr double kLeastOverlap = 1.1;
// Over the mean. Cold caches alone make an iteration twice as long.
constexpr int64_t kFarLonger = 3;
constexpr int64_t kMostWidening = 16;
// In samples. A stalled thread spoils one sample, so the first rest is short.
constexpr int64_t kRests[] = {3, 16, 64};

}  // namespace

void OverlapGauge::OnIteration(int64_t now, int64_t nanos_worked) {
  // A sample runs from one end of an iteration to another, so that it has as
  // much unfinished work before it as after it.
  if (sample_.began_at < 0) {
    sample_.began_at = now;
    return;
  }
  sample_.nanos_worked += nanos_worked;
  sample_.longest = std::max(sample_.longest, nanos_worked);
  const int64_t elapsed = now - sample_.began_at;
  const int64_t fewest = widening_ == 1
                             ? kFewestSampledIterations
                             : kSampledIterationsPerWidening * widening_;
  if (++sample_.num_iterations < fewest || elapsed < kShortestSample) return;

  const Sample sample = std::exchange(sample_, {.began_at = now});
  const int64_t mean = sample.nanos_worked / sample.num_iterations;
  const bool is_worth_sharing = mean >= kShortestOverlappedIteration;
  const int64_t spread =
      is_worth_sharing ? std::min(sample.longest / mean, kMostWidening) : 1;
  const int64_t last_spread = std::exchange(last_spread_, spread);
  if (spread >= kFarLonger && spread > widening_) {
    // Once may be a thread that lost its core.
    if (last_spread >= kFarLonger)
      widening_ = std::max(widening_, std::min(spread, last_spread));
  } else if (is_worth_sharing &&
             sample.nanos_worked >= kLeastOverlap * elapsed) {
    num_rests_in_a_row_ = 0;
  } else {
    rest_ = kRests[num_rests_in_a_row_] * sample.num_iterations;
    if (num_rests_in_a_row_ + 1 < std::ssize(kRests)) ++num_rests_in_a_row_;
    is_measuring_ = false;
    sample_ = {};
  }
}

}  // namespace mlrt::internal
