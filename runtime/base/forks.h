// A forked child has its parent's memory, but only the thread that forked.

#ifndef MLRT_RUNTIME_BASE_FORKS_H_
#define MLRT_RUNTIME_BASE_FORKS_H_

#include <atomic>
#include <memory>
#include <utility>

namespace mlrt::internal {

// How many forks lie between this process and the first that called it.
int ForkDepth();

// Keeps any thread from forking while it lives, so that a child finds what it
// guards whole and unlocked. All its users share one cache line, so it is for
// rare work. They may nest.
class NoFork {
 public:
  NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork();
};

// State that threads share, and that a forked child must make anew. The child
// never destroys the one that it inherited: a lost thread may hold its locks.
template <typename T>
class PerProcess {
 public:
  explicit PerProcess(T first) : entry_(new Entry{std::move(first)}) {}
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    const Entry* entry = entry_.load(std::memory_order_acquire);
    if (entry->depth == ForkDepth()) delete entry;
  }

  // At its first use in a child, it becomes `remake(inherited)`.
  template <typename Remake>
  const T& Get(const Remake& remake) const {
    const Entry* entry = entry_.load(std::memory_order_acquire);
    if (entry->depth == ForkDepth()) [[likely]]
      return entry->value;
    auto fresh = std::make_unique<const Entry>(remake(entry->value));
    if (!entry_.compare_exchange_strong(entry, fresh.get()))
      return entry->value;
    return fresh.release()->value;
  }

 private:
  struct Entry {
    T value;
    int depth = ForkDepth();
  };

  mutable std::atomic<const Entry*> entry_;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BASE_FORKS_H_
