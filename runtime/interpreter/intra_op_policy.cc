#include "runtime/interpreter/intra_op_policy.h"

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "runtime/fiber/simulator.h"

namespace mlrt::internal {
namespace {

// A longer kernel gains more than any hand-over costs.
constexpr int32_t kLongestShortKernel = 30'000;
// More tiles than this show that the estimate is too low. A product is cut for
// the threads at hand, but not finer than the second.
constexpr int64_t kMostShortTilesPerThread = 16;
constexpr int64_t kMostShortTiles = 64;
// Claims share one cache line, so many threads need this long between theirs.
constexpr int64_t kClaimNanosPerThread = 500;
// A round begins with three stretches of calls: one for a helper to wake and
// its cache to warm, one timed with it, and one timed without.
constexpr uint32_t kStretch = 32;
constexpr uint32_t kRound = 64 * kStretch;
// A shorter run would spend too much of its time on the trial.
constexpr uint32_t kCallsBeforeFirstRound = 8 * kStretch;

// Each thread still makes 16 claims, so that they all end together.
int64_t TilesPerClaim(int64_t count, int32_t nanos, int64_t threads) {
  const int64_t tile_nanos = 1 + nanos / std::max<int64_t>(count, 1);
  return std::max<int64_t>(
      1, std::min({kClaimNanosPerThread * threads / tile_nanos,
                   count / (16 * threads), threads / 4}));
}

}  // namespace

absl::Status IntraOpPolicy::Run(Scheduler& scheduler, FiberGroup& group,
                                int64_t count, int32_t nanos,
                                absl::FunctionRef<void(int64_t)> tile,
                                KernelHost& host) {
  const int64_t threads = scheduler.threads();
  const bool is_short =
      nanos <= kLongestShortKernel &&
      count <= std::clamp(kMostShortTilesPerThread * threads,
                          kMostShortTiles / 2, kMostShortTiles);
  bool offers = count > 1 && threads > 1;
  if (is_short) {
    CatchUpRoughly();
    if (!offers || !scheduler.IsBusy() ||
        !trial().ShouldShare(scheduler, nanos) || !scheduler.HasIdleThread()) {
      for (int64_t i = 0; i < count; ++i) tile(i);
      return absl::OkStatus();
    }
    if (scheduler.TryRunInShares(group, count, nanos, tile))
      return absl::OkStatus();
  }
  TileQueue tiles(count, tile, TilesPerClaim(count, nanos, threads));
  absl::Status status;
  do {
    if (offers && tiles.unclaimed() > 1 && scheduler.HasIdleThread())
      scheduler.Offer(group, tiles);
    // Asking again between a short kernel's tiles costs more than it finds.
    offers &= !is_short;
  } while (tiles.RunAsOwner() && (status = host.CheckForStop()).ok());
  tiles.DropUnclaimed();
  scheduler.Withdraw(tiles);
  return status;
}

bool IntraOpPolicy::Trial::ShouldShare(Scheduler& clock, int32_t nanos) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const uint32_t call =
      (num_calls_.fetch_add(1, kRelaxed) - kCallsBeforeFirstRound) % kRound;
  if (call > 3 * kStretch) return sharing_won_.load(kRelaxed);
  if (call % kStretch == 0) {
    // Stretches differ in their mix of kernels.
    const int64_t now = clock.Now();
    const double pace =
        static_cast<double>(now - stretch_start_.exchange(now, kRelaxed)) /
        std::max(stretch_work_.exchange(0, kRelaxed), 1);
    if (call == 2 * kStretch) shared_pace_.store(pace, kRelaxed);
    if (call == 3 * kStretch)
      sharing_won_.store(shared_pace_.load(kRelaxed) < pace, kRelaxed);
  }
  stretch_work_.fetch_add(nanos, kRelaxed);
  return call < 2 * kStretch;
}

}  // namespace mlrt::internal
