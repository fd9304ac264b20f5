#ifndef MLRT_RUNTIME_FIBER_POOLED_H_
#define MLRT_RUNTIME_FIBER_POOLED_H_

#include <cstddef>
#include <new>

#include "runtime/value/memory.h"

namespace mlrt::internal {

// A base for the small objects that fibers make and free all the time. `new`
// takes them from the thread's cache of blocks. They are not charged to a run,
// as the frames and stacks that hold them are.
struct Pooled {
  static void* operator new(size_t bytes) {
    void* const block = AllocateBlock(bytes, nullptr);
    if (block == nullptr) throw std::bad_alloc();  // As any `new` does.
    return block;
  }
  static void operator delete(void* block, size_t bytes) {
    FreeBlock(block, bytes, nullptr);
  }
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_FIBER_POOLED_H_
