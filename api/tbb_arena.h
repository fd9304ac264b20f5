// For a host that has a oneTBB arena of its own. No other header needs oneTBB.

#ifndef MLRT_API_TBB_ARENA_H_
#define MLRT_API_TBB_ARENA_H_

#include <functional>
#include <utility>

#include "mlrt.h"
#include "tbb/task_arena.h"

namespace mlrt {
inline namespace v2 {

// A runtime whose work is done by its callers and by the threads of `arena`,
// which must outlive it and its runs.
inline Runtime RuntimeOn(tbb::task_arena& arena) {
  return Runtime({.threads = arena.max_concurrency(),
                  .enqueue = [&arena](std::function<void()> task) {
                    arena.enqueue(std::move(task));
                  }});
}

}  // namespace v2
}  // namespace mlrt

#endif  // MLRT_API_TBB_ARENA_H_
