#include "runtime/base/forks.h"

#include <pthread.h>

#include <atomic>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace mlrt::internal {
namespace {

std::atomic<int> depth = 0;
// glibc's default kind prefers readers, which is what lets them nest.
pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;

// The first wait on any absl::Mutex measures the CPU's clock, for milliseconds.
// If a fork cut that short on another thread, the child's waits would never
// end.
void FinishAbseilsSetUp() {
  absl::Mutex mutex;
  const bool never = false;
  absl::MutexLock lock(mutex);
  mutex.AwaitWithTimeout(absl::Condition(&never), absl::ZeroDuration());
}

void BeforeFork() {
  FinishAbseilsSetUp();
  pthread_rwlock_wrlock(&fork_lock);
}

void InParent() { pthread_rwlock_unlock(&fork_lock); }

void InChild() {
  // The thread has a new id, so it could not unlock it.
  pthread_rwlock_init(&fork_lock, nullptr);
  depth.fetch_add(1, std::memory_order_relaxed);
}

void WatchForForks() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(BeforeFork, InParent, InChild); });
}

}  // namespace

int ForkDepth() {
  WatchForForks();
  return depth.load(std::memory_order_relaxed);
}

NoFork::NoFork() {
  WatchForForks();
  pthread_rwlock_rdlock(&fork_lock);
}

NoFork::~NoFork() { pthread_rwlock_unlock(&fork_lock); }

}  // namespace mlrt::internal
