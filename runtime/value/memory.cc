#include "runtime/value/memory.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "runtime/base/sharing.h"
#include "runtime/base/thread_slot.h"
#include "runtime/value/page_heap.h"

namespace mlrt::internal {
namespace {

// Sizes step by kAlignment up to 512 bytes, and then by quarters of a doubling.
constexpr size_t kLinearLimit = 512;
// A larger block would not be in its thread's L2 cache anyway.
constexpr size_t kLargestCached = size_t{1} << 20;
constexpr size_t kLargestFromMalloc = size_t{64} << 10;
constexpr int kNumClasses = 53;
constexpr int kBlocksCachedPerClass = 128;
// More than it takes to win back half of a full cache, so halving cannot feed
// itself.
constexpr int kMissesPerHalving = 4096;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kIsSanitized = true;  // Reuse and padding would hide faults.
#else
constexpr bool kIsSanitized = false;
#endif
constexpr size_t kBytesCachedPerThread = kIsSanitized ? 0 : size_t{8} << 20;

// What has no budget is mostly a weight. It stays for long, so it is not worth
// rounding up to a class.
bool IsCached(size_t bytes, const MemoryBudget* budget) {
  return bytes <= (budget != nullptr ? kLargestCached : kLargestFromMalloc);
}

int StepShift(size_t bytes) {
  return bytes <= kLinearLimit
             ? 6
             : static_cast<int>(std::bit_width(bytes - 1)) - 3;
}

size_t ClassOf(size_t block_size) {
  const int shift = StepShift(block_size);
  return (block_size >> shift) + 4 * static_cast<size_t>(shift - 6);
}

// Aligns by hand, and keeps the allocation's address just before the block.
// glibc cannot fit an aligned request into the hole that an equal one left (its
// bug 14581), so with aligned `new` the heap grows for as long as work goes on.
void* AllocateFromHeap(size_t size) {
  if (kIsSanitized)
    return ::operator new(size, std::align_val_t{kAlignment}, std::nothrow);
  if (size > kLargestFromMalloc) return AllocatePages(size);
  char* const start =
      static_cast<char*>(::operator new(size + kAlignment, std::nothrow));
  if (start == nullptr) return nullptr;
  char* const block =
      start + (kAlignment - reinterpret_cast<uintptr_t>(start) % kAlignment);
  new (block - sizeof(void*)) void*(start);
  return block;
}

void FreeToHeap(void* block, size_t size) {
  if (kIsSanitized)
    return ::operator delete(block, std::align_val_t{kAlignment});
  if (size > kLargestFromMalloc) return FreePages(block, size);
  ::operator delete(static_cast<void**>(block)[-1]);
}

struct BlockCache {
  struct Link {
    Link* next;
    size_t size;
  };
  Link* heads[kNumClasses];
  int counts[kNumClasses];
  size_t room;  // Bytes that may still be cached.
  int misses;   // Visits to the heap since the last halving.
  bool started;
};

// The cache has no destructor, so that using it needs no check and a block
// freed late in a thread's exit is still safe. This object empties it.
thread_local constinit BlockCache cache = {};
struct CacheCleaner {
  ~CacheCleaner() {
    for (BlockCache::Link* head : cache.heads) {
      while (head != nullptr) {
        const size_t size = head->size;
        FreeToHeap(std::exchange(head, head->next), size);
      }
    }
    cache = {.started = true};
  }
};

void Evict(size_t size_class) {
  BlockCache::Link* const block = cache.heads[size_class];
  cache.heads[size_class] = block->next;
  --cache.counts[size_class];
  cache.room += block->size;
  FreeToHeap(block, block->size);
}

// Blocks wander between threads, so under mixed work every cache would fill up
// with blocks that it has no use for. A loop that its cache serves has no
// misses, and keeps its blocks.
[[gnu::noinline]] void NoteMiss() {
  if (++cache.misses < kMissesPerHalving) return;
  cache.misses = 0;
  for (size_t size_class = 0; size_class < kNumClasses; ++size_class) {
    const int kept = cache.counts[size_class] / 2;
    while (cache.counts[size_class] > kept) Evict(size_class);
  }
}

// Gives up larger blocks until there is room for one of `size`. Otherwise what
// an earlier model left would keep a later one's blocks out for good.
[[gnu::noinline]] bool MakeRoomFor(size_t size) {
  for (size_t larger = kNumClasses - 1; larger > ClassOf(size); --larger) {
    while (cache.heads[larger] != nullptr) {
      Evict(larger);
      if (size <= cache.room) return true;
    }
  }
  return false;
}

void StartCache() {
  thread_local const CacheCleaner cleaner;
  cache.started = true;
  cache.room = kBytesCachedPerThread;
}

}  // namespace

bool MemoryPool::TryTake(int64_t bytes) {
  NoteWrite(&used_);
  int64_t before = used();
  do {
    if (bytes > limit_ - before) return false;
  } while (!used_.compare_exchange_weak(before, before + bytes,
                                        std::memory_order_relaxed));
  return true;
}

struct MemoryBudget::Credits {
  static constexpr int64_t kClosed = -1;
  struct Credit {
    std::atomic<int64_t> bytes = 0;
    char padding[2 * kAlignment - sizeof(bytes)];
  };

  explicit Credits(int threads) : by_slot(threads) {}

  // A thread that only frees would hoard its credit, so all of them together
  // may have only half of the run's peak.
  void Allow(int64_t peak, int64_t limit) {
    // Filling a larger block takes far longer than a shared counter does.
    const int64_t allowed = std::min<int64_t>(
        512 << 10, std::min(peak / 2, limit / 16) / std::ssize(by_slot));
    // Every release reads it, so it changes seldom.
    const int64_t before = most.load(std::memory_order_relaxed);
    if (allowed > before + before / 8)
      most.store(allowed, std::memory_order_relaxed);
  }

  std::atomic<int64_t>& Mine() {
    return by_slot[ThisThreadSlot() % by_slot.size()].bytes;
  }
  // Returns how much of `bytes` the thread's credit covered.
  int64_t Spend(int64_t bytes) {
    std::atomic<int64_t>& mine = Mine();
    int64_t credit = mine.load(std::memory_order_relaxed);
    while (credit > 0 &&
           !mine.compare_exchange_weak(credit, credit - std::min(credit, bytes),
                                       std::memory_order_relaxed)) {
    }
    return std::clamp<int64_t>(credit, 0, bytes);
  }
  bool TryKeep(int64_t bytes) {
    std::atomic<int64_t>& mine = Mine();
    int64_t credit = mine.load(std::memory_order_relaxed);
    do {
      if (credit == kClosed ||
          bytes > most.load(std::memory_order_relaxed) - credit)
        return false;
    } while (!mine.compare_exchange_weak(credit, credit + bytes,
                                         std::memory_order_release,
                                         std::memory_order_relaxed));
    return true;
  }
  // Returns all credit. No thread gets any more.
  int64_t Close() {
    int64_t total = 0;
    for (Credit& credit : by_slot) {
      total += std::max<int64_t>(
          credit.bytes.exchange(kClosed, std::memory_order_acquire), 0);
    }
    return total;
  }

  std::atomic<int64_t> most = 0;
  std::vector<Credit> by_slot;
  // Held while credit is on its way back, when those bytes only seem used.
  absl::Mutex closing;
};

MemoryBudget* MemoryBudget::Open(int64_t limit, MemoryPool* pool) {
  return new MemoryBudget(
      pool != nullptr ? std::min(limit, pool->limit()) : limit, pool);
}

void MemoryBudget::Close() {
  if (pool_ != nullptr) std::exchange(pool_, nullptr)->Give(taken_);
  Credits* const credits = credits_.load(std::memory_order_acquire);
  Drop(kOpen + (credits != nullptr ? credits->Close() : 0));
}

MemoryBudget::~MemoryBudget() { delete credits_.load(); }

void MemoryBudget::SpreadOver(int threads) {
  Credits* none = credits_.load(std::memory_order_relaxed);
  if (none != nullptr) return;
  auto* credits = new Credits(threads);
  credits->Allow(peak(), limit_);
  if (!credits_.compare_exchange_strong(none, credits)) delete credits;
}

int64_t MemoryBudget::room() const {
  const int64_t most = pool_ == nullptr
                           ? limit_
                           : taken_.load(std::memory_order_relaxed) +
                                 (pool_->limit() - pool_->used());
  return std::max<int64_t>(std::min(most, limit_) - used(), 0);
}

bool MemoryBudget::TakeFromPool(int64_t used) {
  constexpr int64_t kLeastSpare = 32 << 10;
  for (int64_t taken = taken_.load(); taken < used;) {
    int64_t more =
        used - taken + std::min(kLeastSpare + used / 16, limit_ - used);
    if (!pool_->TryTake(more)) {
      more = used - taken;
      if (!pool_->TryTake(more)) {
        was_crowded_out_ = true;
        return false;
      }
    }
    if (taken_.compare_exchange_strong(taken, taken + more)) break;
    pool_->Give(more);
  }
  return true;
}

bool MemoryBudget::TryCharge(int64_t bytes) {
  NoteRead(&credits_);
  Credits* const credits = credits_.load(std::memory_order_acquire);
  if (credits == nullptr) return TryHold(bytes);
  const int64_t covered = credits->Spend(bytes);
  if (covered == bytes || TryHold(bytes - covered)) return true;
  // This close to the limit, every byte must be on the shared counter.
  absl::MutexLock lock(credits->closing);
  Drop(covered + credits->Close());
  return TryHold(bytes);
}

void MemoryBudget::Release(int64_t bytes) {
  NoteRead(&credits_);
  Credits* const credits = credits_.load(std::memory_order_acquire);
  if (credits == nullptr || !credits->TryKeep(bytes)) Drop(bytes);
}

void MemoryBudget::Drop(int64_t bytes) {
  NoteWrite(&held_);
  if (held_.fetch_sub(bytes, std::memory_order_acq_rel) == bytes) delete this;
}

bool MemoryBudget::TryHold(int64_t bytes) {
  NoteWrite(&held_);
  int64_t held = held_.load(std::memory_order_relaxed);
  do {
    if (bytes > limit_ - (held - kOpen)) [[unlikely]] {
      was_crowded_out_ = false;  // The run has survived the pool's refusal.
      return false;
    }
  } while (!held_.compare_exchange_weak(held, held + bytes,
                                        std::memory_order_relaxed));
  const int64_t used = held + bytes - kOpen;
  if (used > taken_.load(std::memory_order_relaxed) && pool_ != nullptr &&
      !TakeFromPool(used)) [[unlikely]] {
    held_.fetch_sub(bytes, std::memory_order_relaxed);
    return false;
  }
  // Racing threads may each miss the other's peak, which is only a statistic.
  if (used > peak()) {
    peak_.store(used, std::memory_order_relaxed);
    if (Credits* const credits = credits_.load(std::memory_order_acquire))
      credits->Allow(used, limit_);
  }
  return true;
}

size_t BlockSize(size_t bytes, const MemoryBudget* budget) {
  const size_t step =
      IsCached(bytes, budget) ? size_t{1} << StepShift(bytes) : kAlignment;
  return (std::max<size_t>(bytes, 1) + step - 1) & ~(step - 1);
}

// noipa: a fiber may change threads between two calls, so no caller may keep
// the address of the thread's cache.
// NOLINTBEGIN(clang-diagnostic-unknown-attributes)
[[gnu::noipa]] void* AllocateBlock(size_t bytes, MemoryBudget* budget) {
  const size_t size = BlockSize(bytes, budget);
  if (budget != nullptr && !budget->TryCharge(static_cast<int64_t>(size)))
    return nullptr;
  if (IsCached(size, budget)) {
    const size_t size_class = ClassOf(size);
    if (BlockCache::Link* block = cache.heads[size_class]) {
      cache.heads[size_class] = block->next;
      --cache.counts[size_class];
      cache.room += size;
      return block;
    }
  }
  NoteMiss();
  void* const block = AllocateFromHeap(size);
  if (block == nullptr && budget != nullptr)
    budget->Release(static_cast<int64_t>(size));
  return block;
}

[[gnu::noipa]] void FreeBlock(void* block, size_t bytes, MemoryBudget* budget) {
  const size_t size = BlockSize(bytes, budget);
  if (budget != nullptr) budget->Release(static_cast<int64_t>(size));
  if (!cache.started) [[unlikely]]
    StartCache();
  if (IsCached(size, budget)) {
    const size_t size_class = ClassOf(size);
    if (cache.counts[size_class] < kBlocksCachedPerClass &&
        (size <= cache.room || MakeRoomFor(size))) {
      cache.heads[size_class] =
          new (block) BlockCache::Link{cache.heads[size_class], size};
      ++cache.counts[size_class];
      cache.room -= size;
      return;
    }
  }
  NoteMiss();
  FreeToHeap(block, size);
}

// NOLINTEND(clang-diagnostic-unknown-attributes)

absl::Status OutOfMemory(size_t bytes, const MemoryBudget* budget) {
  if (budget == nullptr) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: cannot allocate ", bytes, " bytes"));
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      "out of memory: cannot allocate ", bytes, " bytes with ", budget->used(),
      " in use and a memory limit of ", budget->limit()));
}

}  // namespace mlrt::internal
