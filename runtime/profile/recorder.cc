#include "runtime/profile/recorder.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string_view>
#include <thread>

#include "absl/strings/strip.h"

namespace mlrt::internal {

void Recorder::Start(Scheduler& clock) {
  absl::MutexLock lock(mutex_);
  constexpr int kReadings = 8;
  clock_nanos = kNever;
  for (int i = 0; i < kReadings; ++i) {
    const int64_t before = clock.Now();
    started_at = clock.Now();
    clock_nanos = std::min(clock_nanos, started_at - before);
  }
  lanes_.clear();
  lane_of_.clear();
  for (std::atomic<int>& count : events_of_) count = 0;
  num_events_ = 0;
  has_dropped_events_ = false;
}

// noipa: a fiber may change threads between two calls.
// NOLINTNEXTLINE(clang-diagnostic-unknown-attributes)
[[gnu::noipa]] Lane& Recorder::LaneOfThisThread() {
  absl::MutexLock lock(mutex_);
  Lane*& lane = lane_of_[std::this_thread::get_id()];
  if (lane == nullptr) {
    lane = &lanes_.emplace_back();
    lane->tallies.resize(probes.size());
  }
  return *lane;
}

int Recorder::CountUpTo(std::atomic<int>& count, int most) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  // A full count is only read, so threads do not fight over it.
  if (count.load(kRelaxed) < most) {
    if (const int before = count.fetch_add(1, kRelaxed); before < most)
      return before + 1;
  }
  if (!has_dropped_events_.load(kRelaxed))
    has_dropped_events_.store(true, kRelaxed);
  return 0;
}

bool Recorder::CountEvent(std::atomic<int>& count) {
  return CountUpTo(count, kMostEventsOfOneProbe) != 0 &&
         CountUpTo(num_events_, kMostEvents) != 0;
}

uint32_t Recorder::AdmitMark() { return CountUpTo(num_events_, kMostEvents); }

std::string_view AwaitedName(const Probe& await) {
  const ValueId future = await.instruction->operands[await.operand];
  // The compiler calls the future of a carried value `x` "x.future".
  return absl::StripSuffix(await.function->values[future].name, ".future");
}

}  // namespace mlrt::internal
