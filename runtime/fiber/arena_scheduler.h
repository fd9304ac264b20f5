#ifndef MLRT_RUNTIME_FIBER_ARENA_SCHEDULER_H_
#define MLRT_RUNTIME_FIBER_ARENA_SCHEDULER_H_

#include <functional>
#include <memory>

#include "runtime/fiber/scheduler.h"

namespace mlrt::internal {

// Runs a task on another thread.
using Enqueue = std::function<void(std::function<void()>)>;

// The scheduler of real runs. At most `threads` threads work at once, counting
// blocked callers; the others come from `enqueue`, or else from a oneTBB arena
// of its own.
std::shared_ptr<Scheduler> NewArenaScheduler(int threads,
                                             Enqueue enqueue = nullptr);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_FIBER_ARENA_SCHEDULER_H_
