// This file is never instrumented: Boost's frames are entered on one stack and
// left on another.

#include "runtime/fiber/context.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>

#include "boost/fiber/context.hpp"
#include "boost/version.hpp"

// In Boost 1.91, context::resume() keeps the address of the thread's exception
// state across the switch and writes to it afterwards. A fiber that changed
// threads would write into the old thread, which may have exited.
static_assert(BOOST_VERSION == 108600,
              "Check context::resume() before upgrading.");

// These are null unless the process has the sanitizer, so a host that is built
// with one can use this library as it is.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack,
                                                  const void* stack,
                                                  size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack,
                                                   const void** old_stack,
                                                   size_t* old_bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* memory,
                                                 size_t bytes);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace mlrt::internal {
namespace {

std::atomic<int> num_stacks = 0;

bool HasAsan() { return __sanitizer_start_switch_fiber != nullptr; }
bool HasTsan() { return __tsan_switch_to_fiber != nullptr; }

// Hands Boost a stack that the Context owns.
struct GivenStack {
  boost::context::stack_context allocate() const {
    boost::context::stack_context context;
    context.size = Context::kStackBytes;
    context.sp = static_cast<char*>(base) + Context::kStackBytes;
    return context;
  }
  void deallocate(boost::context::stack_context&) const {}

  void* base;
};

}  // namespace

int Context::MaxStacksInProcess() {
  // A sanitizer adds mappings and about a megabyte of its own to each.
  return HasAsan() || HasTsan() ? 4096 : 24576;
}

int Context::NumStacksInProcess() { return num_stacks; }

Context::~Context() {
  if (stack_ == nullptr) return;
  if (tsan_fiber_ != nullptr) __tsan_destroy_fiber(tsan_fiber_);
  if (fake_stack_ != nullptr) FreeFakeStack();
  if (HasAsan()) __asan_unpoison_memory_region(stack_, kStackBytes);
  munmap(stack_, kStackBytes);  // Boost's own record lives there too.
  --num_stacks;
}

bool Context::Open(void (*entry)(void*), void* argument) {
  void* stack = MAP_FAILED;
  if (++num_stacks <= MaxStacksInProcess()) {
    stack =
        mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  }
  if (stack == MAP_FAILED) {
    --num_stacks;
    return false;
  }
  stack_ = stack;
  if (mprotect(stack, getpagesize(), PROT_NONE) != 0) return false;
  if (HasTsan()) tsan_fiber_ = __tsan_create_fiber(0);
  // The context is never attached to Boost's scheduler: Enter() and Leave()
  // switch to it and back directly.
  context_ = boost::fibers::make_worker_context(boost::fibers::launch::post,
                                                GivenStack{stack},
                                                [this, entry, argument] {
                                                  NoteArrival();
                                                  entry(argument);
                                                })
                 .detach();
  return true;
}

void Context::Enter() {
  host_ = boost::fibers::context::active();
  void* fake_stack = nullptr;
  if (HasAsan())
    __sanitizer_start_switch_fiber(&fake_stack, stack_, kStackBytes);
  if (HasTsan()) {
    tsan_host_ = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(tsan_fiber_, 0);
  }
  context_->resume();
  if (HasAsan()) __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void Context::Leave() {
  if (HasAsan())
    __sanitizer_start_switch_fiber(&fake_stack_, host_stack_,
                                   host_stack_bytes_);
  if (HasTsan()) __tsan_switch_to_fiber(tsan_host_, 0);
  host_->resume();
  NoteArrival();
}

void Context::NoteArrival() {
  if (HasAsan())
    __sanitizer_finish_switch_fiber(fake_stack_, &host_stack_,
                                    &host_stack_bytes_);
}

// The sanitizer frees it only when it hears of a last switch from the fiber, so
// it is told of one there and back.
void Context::FreeFakeStack() {
  void* own_fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&own_fake_stack, stack_, kStackBytes);
  NoteArrival();
  __sanitizer_start_switch_fiber(nullptr, host_stack_, host_stack_bytes_);
  __sanitizer_finish_switch_fiber(own_fake_stack, nullptr, nullptr);
}

}  // namespace mlrt::internal
