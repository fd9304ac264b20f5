#ifndef MLRT_RUNTIME_FIBER_WORKER_MAILBOX_H_
#define MLRT_RUNTIME_FIBER_WORKER_MAILBOX_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "runtime/base/sharing.h"
#include "runtime/fiber/fiber_group.h"
#include "runtime/value/memory.h"

namespace mlrt::internal {

// Where an idle thread takes a fixed share of a short kernel's tiles. Between
// distant cores a cache line travels for some 150 ns, so the whole hand-over is
// in one line, and takes no lock.
class alignas(2 * kAlignment) WorkerMailbox {
 public:
  // A kernel call that posts, known by its address.
  struct alignas(4) Ticket {};

  // ---- For the idle thread. ----

  // With `only`, it serves no other group.
  void Open(const FiberGroup* only) {
    only_ = only;
    state_.store(kOpen, std::memory_order_release);
  }
  // Runs what was posted. Returns whether there was anything.
  bool Serve();
  void Close();

  // ---- For the kernel. ----

  // Takes the mailbox if it is open to `group`. Post() must follow.
  bool TryReserve(const FiberGroup& group, const Ticket& ticket);
  // Asks for `tile(end - 1)` down to `tile(begin)`.
  void Post(const Ticket& ticket, absl::FunctionRef<void(int64_t)> tile,
            int64_t begin, int64_t end);
  // Returns once those have run: here, if the other thread has not begun.
  // The result says whether they were late.
  bool Collect(const Ticket& ticket);

 private:
  // Either one of these, or the address of a ticket plus a phase.
  static constexpr uintptr_t kClosed = 0;
  static constexpr uintptr_t kOpen = 4;
  enum Phase : uint8_t { kReserved = 1, kPosted, kClaimed, kMask = 3 };

  static uintptr_t StateOf(const Ticket& ticket, Phase phase) {
    return reinterpret_cast<uintptr_t>(&ticket) | phase;
  }
  bool TryRun(uintptr_t posted);

  Atomic<uintptr_t> state_ = kClosed;
  const FiberGroup* only_ = nullptr;
  std::optional<absl::FunctionRef<void(int64_t)>> tile_;
  std::atomic<const char*> closure_ = nullptr;
  int32_t begin_ = 0;
  int32_t end_ = 0;
};

// A mailbox for each of a scheduler's threads.
class WorkerMailboxes {
 public:
  explicit WorkerMailboxes(int threads) : mailboxes_(threads) {}

  WorkerMailbox& operator[](int thread) { return mailboxes_[thread]; }

  // How many other threads `count` tiles, of about `nanos` in all, are worth.
  static int64_t UsefulHelpers(int64_t count, int32_t nanos);
  // Splits them between this thread and `threads`. Returns false, having run
  // none, if none of those mailboxes is open. It overwrites `threads`.
  bool TryRunInShares(const FiberGroup& group, int64_t count, int32_t nanos,
                      absl::FunctionRef<void(int64_t)> tile,
                      absl::Span<int> threads);

 private:
  std::vector<WorkerMailbox> mailboxes_;
  // The nanoseconds by which a kernel's own share exceeds a helper's. It
  // follows the distance between the cores, so that helpers are late half of
  // the time.
  alignas(kAlignment) Atomic<int32_t> head_start_ = 500;
};

// One turn of a wait, which should be short, for a change at `address`. After
// many, it gives up the core.
void SpinOnce(int spins_so_far, const void* address);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_FIBER_WORKER_MAILBOX_H_
