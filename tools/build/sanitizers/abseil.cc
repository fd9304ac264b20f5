// Abseil comes prebuilt, so ThreadSanitizer cannot see the order that its
// mutexes and reference counts give. The linker sends those calls through here.

#include <sanitizer/tsan_interface.h>

#include <cstdint>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

// Declares Real##name, the library's function, and begins its replacement.
#define MLRT_WRAP(result, name, symbol, ...)            \
  result Real##name(__VA_ARGS__) asm("__real_" symbol); \
  result name(__VA_ARGS__) asm("__wrap_" symbol);       \
  result name(__VA_ARGS__)
#define MLRT_ABSL "4absl12lts_20260107"
#define MLRT_TIMEOUT "NS0_24synchronization_internal13KernelTimeoutE"

namespace mlrt::internal {

MLRT_WRAP(void, Lock, "_ZN" MLRT_ABSL "5Mutex4lockEv", void* mutex) {
  RealLock(mutex);
  __tsan_acquire(mutex);
}

MLRT_WRAP(void, Unlock, "_ZN" MLRT_ABSL "5Mutex6unlockEv", void* mutex) {
  __tsan_release(mutex);
  RealUnlock(mutex);
}

MLRT_WRAP(void, LockShared, "_ZN" MLRT_ABSL "5Mutex11lock_sharedEv",
          void* mutex) {
  RealLockShared(mutex);
  __tsan_acquire(mutex);
}

MLRT_WRAP(void, UnlockShared, "_ZN" MLRT_ABSL "5Mutex13unlock_sharedEv",
          void* mutex) {
  __tsan_release(mutex);
  RealUnlockShared(mutex);
}

MLRT_WRAP(void, Release, "_ZN" MLRT_ABSL "19ReleasableMutexLock7ReleaseEv",
          void** lock) {
  __tsan_release(*lock);  // Its one member is the mutex.
  RealRelease(lock);
}

MLRT_WRAP(bool, Wait,
          "_ZN" MLRT_ABSL "7CondVar10WaitCommonEPNS0_5MutexE" MLRT_TIMEOUT,
          void* condition, void* mutex, uint64_t timeout) {
  __tsan_release(mutex);
  const bool timed_out = RealWait(condition, mutex, timeout);
  __tsan_acquire(mutex);
  return timed_out;
}

MLRT_WRAP(void, Notify, "_ZN" MLRT_ABSL "12Notification6NotifyEv",
          void* notification) {
  __tsan_release(notification);
  RealNotify(notification);
}

MLRT_WRAP(void, AwaitNotice,
          "_ZNK" MLRT_ABSL "12Notification19WaitForNotificationEv",
          void* notification) {
  RealAwaitNotice(notification);
  __tsan_acquire(notification);
}

MLRT_WRAP(bool, AwaitNoticeFor,
          "_ZNK" MLRT_ABSL
          "12Notification30WaitForNotificationWithTimeoutENS0_8DurationE",
          void* notification, absl::Duration timeout) {
  const bool has_come = RealAwaitNoticeFor(notification, timeout);
  if (has_come) __tsan_acquire(notification);
  return has_come;
}

MLRT_WRAP(void, Unref, "_ZNK" MLRT_ABSL "15status_internal9StatusRep5UnrefEv",
          void* status) {
  // The last owner frees it. The lock keeps two owners from crossing here.
  static absl::Mutex mutex(absl::kConstInit);
  RealLock(&mutex);
  __tsan_release(status);
  __tsan_acquire(status);
  RealUnref(status);
  RealUnlock(&mutex);
}

}  // namespace mlrt::internal
