#include "runtime/exec/tile_sharing.h"

#include <atomic>
#include <cstdint>

namespace mlrt::internal {
namespace {

// A longer kernel gains more than any hand-over costs.
constexpr int32_t kLongestShortKernel = 30'000;
// A round begins with three stretches: one for a helper to wake and its cache
// to warm, one timed with it, and one timed without.
constexpr uint32_t kStretch = 16;
constexpr uint32_t kRound = 32 * kStretch;

}  // namespace

bool TileSharing::ShouldShare(Scheduler& clock, int32_t nanos) {
  if (nanos > kLongestShortKernel) return true;
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const uint32_t call = num_calls_.fetch_add(1, kRelaxed) % kRound;
  if (call > 3 * kStretch) return sharing_won_.load(kRelaxed);
  if (call % kStretch == 0) {
    const int64_t now = clock.Now();
    const int64_t elapsed = now - stretch_start_.exchange(now, kRelaxed);
    if (call == 2 * kStretch) shared_nanos_.store(elapsed, kRelaxed);
    if (call == 3 * kStretch)
      sharing_won_.store(shared_nanos_.load(kRelaxed) < elapsed, kRelaxed);
  }
  return call < 2 * kStretch;
}

}  // namespace mlrt::internal
