#include "runtime/fiber/fiber_group.h"

#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"

namespace mlrt::internal {

absl::StatusOr<Fiber*> FiberGroup::NewFiber(Task& task) {
  if (!budget_->TryCharge(Fiber::kChargedStackBytes)) {
    return OutOfMemory(Fiber::kChargedStackBytes, budget_);
  }
  Fiber* const fiber = scheduler_.fibers().Acquire();
  if (fiber == nullptr) {
    budget_->Release(Fiber::kChargedStackBytes);
    return absl::ResourceExhaustedError(
        absl::StrCat("no room for another fiber: a runtime holds at most ",
                     FiberPool::kMaxLiveFibers, ", and a process ",
                     Context::MaxStacksInProcess()));
  }
  fiber->Assign(*this, task);
  absl::MutexLock lock(mutex_);
  fibers_.push_back(*fiber);
  return fiber;
}

void FiberGroup::Retire(Fiber& fiber) {
  {
    absl::MutexLock lock(mutex_);
    fibers_.erase(fibers_.iterator_to(fiber));
  }
  budget_->Release(Fiber::kChargedStackBytes);
  scheduler_.fibers().Release(&fiber);
}

void FiberGroup::VisitFibers(absl::FunctionRef<bool(Fiber&)> visit) {
  absl::MutexLock lock(mutex_);
  for (auto fiber = fibers_.rbegin(); fiber != fibers_.rend(); ++fiber) {
    if (!visit(*fiber)) return;
  }
}

void FiberGroup::AddTimer(int64_t when, absl::AnyInvocable<void()> fire) {
  {
    absl::MutexLock lock(mutex_);
    timers_.emplace(when, std::move(fire));
    if (when >= next_timer()) return;
    next_timer_.store(when, std::memory_order_relaxed);
  }
  scheduler_.OnEarlierTimer(*this);
}

void FiberGroup::FireTimers(int64_t now) {
  while (next_timer() <= now) {
    absl::AnyInvocable<void()> fire;
    {
      absl::MutexLock lock(mutex_);
      if (next_timer() > now) return;
      fire = std::move(timers_.extract(timers_.begin()).mapped());
      next_timer_.store(timers_.empty() ? kNever : timers_.begin()->first,
                        std::memory_order_relaxed);
    }
    fire();
  }
}

}  // namespace mlrt::internal
