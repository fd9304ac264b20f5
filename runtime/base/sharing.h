// Atomics and locks that a run's threads share. They are the usual ones, except
// that a simulation can charge for the cache lines that they would move.

#ifndef MLRT_RUNTIME_BASE_SHARING_H_
#define MLRT_RUNTIME_BASE_SHARING_H_

#include <atomic>
#include <cstddef>
#include <span>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"

namespace mlrt::internal {

// Hears of what one real thread reads, writes and locks.
class SharingModel {
 public:
  // Null outside a simulation, and while there is none that costs one load.
  static SharingModel* Current() {
    if (num_installed_.load(std::memory_order_relaxed) == 0) [[likely]]
      return nullptr;
    return OfThisThread();
  }

  virtual void OnRead(const void* address) = 0;
  virtual void OnWrite(const void* address) = 0;
  // Calls `scan`, which reads through `constants` and never waits. Scans of one
  // `kind` do the same work.
  virtual void Scan(std::span<const std::byte> constants, size_t kind,
                    absl::FunctionRef<void()> scan) = 0;
  // `may_sleep` says whether a thread that waits long gives up its core.
  virtual void OnLock(const void* lock, bool may_sleep) = 0;
  virtual void OnUnlock(const void* lock) = 0;

 protected:
  ~SharingModel() = default;

  // For the calling thread.
  void Install();
  static void Uninstall();

 private:
  [[gnu::cold]] static SharingModel* OfThisThread();

  static std::atomic<int> num_installed_;
};

inline void NoteRead(const void* address) {
  if (SharingModel* model = SharingModel::Current()) model->OnRead(address);
}
inline void NoteWrite(const void* address) {
  if (SharingModel* model = SharingModel::Current()) model->OnWrite(address);
}

// NOLINTBEGIN(readability-identifier-naming): the standard's names.

template <typename T>
class Atomic {
 public:
  using Order = std::memory_order;

  constexpr Atomic(T value = T()) : value_(value) {}  // NOLINT: as std::atomic.

  T load(Order order = Order::seq_cst) const {
    NoteRead(this);
    return value_.load(order);
  }
  void store(T value, Order order = Order::seq_cst) {
    ToWrite().store(value, order);
  }
  T exchange(T value, Order order = Order::seq_cst) {
    return ToWrite().exchange(value, order);
  }
  bool compare_exchange(T& expected, T value, Order order = Order::seq_cst) {
    return ToWrite().compare_exchange_strong(expected, value, order);
  }
  T fetch_add(T value, Order order = Order::seq_cst) {
    return ToWrite().fetch_add(value, order);
  }
  T fetch_sub(T value, Order order = Order::seq_cst) {
    return ToWrite().fetch_sub(value, order);
  }
  T fetch_or(T value, Order order = Order::seq_cst) {
    return ToWrite().fetch_or(value, order);
  }
  T fetch_and(T value, Order order = Order::seq_cst) {
    return ToWrite().fetch_and(value, order);
  }

 private:
  std::atomic<T>& ToWrite() {
    NoteWrite(this);
    return value_;
  }

  std::atomic<T> value_;
};

template <typename Native, bool kMaySleep>
class ABSL_LOCKABLE BasicMutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (SharingModel* model = SharingModel::Current())
      model->OnLock(this, kMaySleep);
    native.lock();
  }
  void unlock() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (SharingModel* model = SharingModel::Current()) model->OnUnlock(this);
    native.unlock();
  }

  Native native;
};
using Mutex = BasicMutex<absl::Mutex, true>;

// NOLINTEND(readability-identifier-naming)

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : mutex_(mutex) {
    mutex_.lock();
  }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  Mutex& mutex_;
};

// A store takes the line from all its readers, even if it changes nothing.
template <typename T>
void StoreIfChanged(Atomic<T>& atomic, T value,
                    std::memory_order order = std::memory_order_relaxed) {
  if (atomic.load(std::memory_order_relaxed) != value)
    atomic.store(value, order);
}

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BASE_SHARING_H_
