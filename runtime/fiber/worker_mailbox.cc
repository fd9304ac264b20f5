#include "runtime/fiber/worker_mailbox.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <thread>

#include "runtime/fiber/simulator.h"

namespace mlrt::internal {

void SpinOnce(int spins_so_far, const void* address) {
  if (Simulator* simulator = Simulator::Current())
    return simulator->AwaitWrite({address}, kNever);
  constexpr int kMostBusySpins = 1000;
  if (spins_so_far >= kMostBusySpins) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

bool WorkerMailbox::TryRun(uintptr_t posted) {
  if (!state_.compare_exchange(posted, posted | kClaimed,
                               std::memory_order_acquire)) {
    return false;
  }
  for (int64_t i = end_ - 1; i >= begin_; --i) (*tile_)(i);
  CatchUp();
  state_.store(kOpen, std::memory_order_release);
  return true;
}

bool WorkerMailbox::Serve() {
  const uintptr_t state = state_.load(std::memory_order_relaxed);
  if ((state & kMask) != kPosted) return false;
  // A tile follows a chain of closures, in the frames just above its own.
  // Asking for them all at once takes the time of one.
  constexpr size_t kClosureBytes = 6 * kAlignment;
  const char* const closure = closure_.load(std::memory_order_relaxed);
  for (size_t offset = 0; offset < kClosureBytes; offset += kAlignment)
    __builtin_prefetch(closure + offset);
  return TryRun(state);
}

void WorkerMailbox::Close() {
  for (int spins = 0;; ++spins) {
    uintptr_t open = kOpen;
    if (state_.compare_exchange(open, kClosed, std::memory_order_acquire)) {
      return;
    }
    if (!Serve()) SpinOnce(spins, this);
  }
}

bool WorkerMailbox::TryReserve(const FiberGroup& group, const Ticket& ticket) {
  uintptr_t open = kOpen;
  if (!state_.compare_exchange(open, StateOf(ticket, kReserved),
                               std::memory_order_acquire)) {
    return false;
  }
  if (only_ == nullptr || only_ == &group) return true;
  state_.store(kOpen, std::memory_order_release);
  return false;
}

void WorkerMailbox::Post(const Ticket& ticket,
                         absl::FunctionRef<void(int64_t)> tile, int64_t begin,
                         int64_t end) {
  tile_.emplace(tile);
  // A FunctionRef starts with its closure's address. It is only a hint.
  closure_.store(std::bit_cast<std::array<const char*, 2>>(tile)[0],
                 std::memory_order_relaxed);
  begin_ = static_cast<int32_t>(begin);
  end_ = static_cast<int32_t>(end);
  state_.store(StateOf(ticket, kPosted), std::memory_order_release);
}

bool WorkerMailbox::Collect(const Ticket& ticket) {
  CatchUp();
  for (int spins = 0;; ++spins) {
    const uintptr_t state = state_.load(std::memory_order_acquire);
    if (state == StateOf(ticket, kPosted)) {
      if (TryRun(state)) return true;
    } else if (state == StateOf(ticket, kClaimed)) {
      SpinOnce(spins, this);
    } else {
      return spins > 0;
    }
  }
}

int64_t WorkerMailboxes::UsefulHelpers(int64_t count, int32_t nanos) {
  constexpr int64_t kShortestShareNanos = 1000;
  // The kernel's thread posts to each in turn, and collects from each. So past
  // the root, one more helper costs it more than it takes off.
  constexpr float kNanosPerHelper = 250;
  const float root = std::sqrt(static_cast<float>(nanos) / kNanosPerHelper);
  return std::min({count - 1, nanos / (2 * kShortestShareNanos),
                   static_cast<int64_t>(root)});
}

bool WorkerMailboxes::TryRunInShares(const FiberGroup& group, int64_t count,
                                     int32_t nanos,
                                     absl::FunctionRef<void(int64_t)> tile,
                                     absl::Span<int> threads) {
  const WorkerMailbox::Ticket ticket;
  int64_t helpers = 0;
  for (const int thread : threads) {
    if (mailboxes_[thread].TryReserve(group, ticket))
      threads[helpers++] = thread;
  }
  if (helpers == 0) return false;
  const int32_t head_start = head_start_.load(std::memory_order_relaxed);
  const int64_t shares = (helpers + 1) * nanos;
  const int64_t each = std::max<int64_t>(
      1, (count * (nanos - head_start) + shares / 2) / shares);
  for (int64_t i = 0; i < helpers; ++i, count -= std::min(each, count)) {
    mailboxes_[threads[i]].Post(ticket, tile,
                                std::max<int64_t>(count - each, 0), count);
  }
  for (int64_t i = 0; i < count; ++i) tile(i);
  bool were_late = false;
  for (int64_t i = 0; i < helpers; ++i)
    were_late |= mailboxes_[threads[i]].Collect(ticket);
  head_start_.store(std::clamp(head_start + (were_late ? 16 : -16), 0, 2000),
                    std::memory_order_relaxed);
  return true;
}

}  // namespace mlrt::internal
