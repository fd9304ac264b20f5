#ifndef MLRT_RUNTIME_FIBER_ARENA_SCHEDULER_H_
#define MLRT_RUNTIME_FIBER_ARENA_SCHEDULER_H_

#include <memory>

#include "runtime/fiber/scheduler.h"

namespace mlrt::internal {

// The scheduler of real runs. At most `threads` threads work at once, counting
// blocked callers; the others are workers of a oneTBB arena.
std::shared_ptr<Scheduler> NewArenaScheduler(int threads);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_FIBER_ARENA_SCHEDULER_H_
