#include "runtime/fiber/seeded_scheduler.h"

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "absl/log/check.h"

namespace mlrt::internal {

SeededScheduler::SeededScheduler(uint64_t seed)
    : random_(seed),
      threads_(1 + static_cast<int>(Below(8))),
      longest_poll_interval_(uint64_t{4} << Below(8)) {}

void SeededScheduler::Drive(Fiber& first) {
  FiberGroup& group = FiberGroup::Of(first);
  MakeReady(first);
  auto& ready = group.schedule.ready;
  while (!ready.empty() || group.num_waiting_outside > 0) {
    if (ready.empty()) {
      CHECK_NE(group.next_timer(), kNever)
          << "only timers can end a seeded wait";
      now_ = std::max(now_, group.next_timer());
      group.FireTimers(now_);
      continue;
    }
    const auto chosen =
        std::next(ready.begin(), static_cast<int64_t>(Below(ready.size())));
    Fiber& fiber = *chosen;
    ready.erase(chosen);
    Fiber::Resume(fiber);
  }
}

void SeededScheduler::MakeReady(Fiber& fiber) {
  FiberGroup::Of(fiber).schedule.ready.push_back(fiber);
}

void SeededScheduler::Offer(FiberGroup&, TileQueue& tiles) {
  while (Below(2) == 0 && tiles.RunAsHelper()) {
  }
}

}  // namespace mlrt::internal
