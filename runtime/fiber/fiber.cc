#include "runtime/fiber/fiber.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "boost/fiber/context.hpp"
#include "boost/version.hpp"
#include "runtime/fiber/job.h"
#include "runtime/fiber/scheduler.h"

// In Boost 1.91, context::resume() keeps the address of the thread's exception
// state across the switch and writes to it afterwards. A fiber that changed
// threads would write into the old thread, which may have exited.
static_assert(BOOST_VERSION == 108600,
              "Check context::resume() before upgrading.");

namespace mlrt::internal {
namespace {

// Hands Boost a stack that the Fiber owns.
struct GivenStack {
  boost::context::stack_context allocate() const {
    boost::context::stack_context context;
    context.size = Fiber::kStackBytes;
    context.sp = static_cast<char*>(base) + Fiber::kStackBytes;
    return context;
  }
  void deallocate(boost::context::stack_context&) const {}

  void* base;
};

}  // namespace

Fiber::Fiber(void* stack)
    : Waiter([](Waiter* waiter) {
        auto* fiber = static_cast<Fiber*>(waiter);
        fiber->job_->scheduler().MakeReady(*fiber);
      }),
      stack_(stack) {
  // The context is never attached to Boost's scheduler: Resume() and Suspend()
  // switch to it and back directly.
  context_ = boost::fibers::make_worker_context(boost::fibers::launch::post,
                                                GivenStack{stack},
                                                [this] { RunTasks(); })
                 .detach();
}

Fiber* Fiber::New() {
  void* stack =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED) return nullptr;
  if (mprotect(stack, getpagesize(), PROT_NONE) != 0) {
    munmap(stack, kStackBytes);
    return nullptr;
  }
  return new Fiber(stack);
}

void Fiber::Delete() {
  // An idle fiber owns nothing but its stack, which its context lives on.
  munmap(stack_, kStackBytes);
  delete this;
}

void Fiber::RunTasks() {
  while (true) {
    task_->RunOn(*this);
    Suspend(Request::kFinish);
  }
}

void Fiber::Suspend(Request request) {
  request_ = request;
  host_->resume();
}

void Fiber::Wait(Event& event) {
  event_ = &event;
  Suspend(Request::kWait);
}

void Fiber::Yield() { Suspend(Request::kYield); }

void Fiber::RunInline(Fiber& child) {
  child_ = &child;
  Suspend(Request::kRunInline);
}

bool Fiber::ReleaseStarters() {
  if (starter_ == nullptr) return false;
  for (Fiber* starter = std::exchange(starter_, nullptr); starter != nullptr;) {
    Fiber* const next = std::exchange(starter->starter_, nullptr);
    job_->scheduler().MakeReady(*std::exchange(starter, next));
  }
  return true;
}

void Fiber::Interrupt() { event_->RemoveWaiter(this); }

bool Fiber::Resume(Fiber& first) {
  boost::fibers::context* const host = boost::fibers::context::active();
  for (Fiber* fiber = &first; fiber != nullptr;) {
    fiber->host_ = host;
    fiber->context_->resume();
    switch (fiber->request_) {
      case Request::kRunInline:
        fiber->child_->starter_ = fiber;
        fiber = fiber->child_;
        break;
      case Request::kWait: {
        Fiber* const starter = std::exchange(fiber->starter_, nullptr);
        if (fiber->event_->AddWaiter(fiber)) {
          fiber = starter;
        } else {
          fiber->starter_ = starter;
        }
        break;
      }
      case Request::kYield:
        fiber->job_->scheduler().MakeReady(*fiber);
        return true;
      case Request::kFinish: {
        Fiber* const starter = std::exchange(fiber->starter_, nullptr);
        fiber->job_->Retire(*fiber);
        fiber = starter;
        break;
      }
    }
  }
  return false;
}

FiberPool::~FiberPool() {
  for (Fiber* fiber : idle_) fiber->Delete();
}

Fiber* FiberPool::Acquire() {
  {
    absl::MutexLock lock(mutex_);
    if (num_live_ == kMaxLiveFibers) return nullptr;
    ++num_live_;
    if (!idle_.empty()) {
      Fiber* const fiber = idle_.back();
      idle_.pop_back();
      return fiber;
    }
  }
  Fiber* const fiber = Fiber::New();
  if (fiber == nullptr) {
    absl::MutexLock lock(mutex_);
    --num_live_;
  }
  return fiber;
}

void FiberPool::Release(Fiber* fiber) {
  {
    absl::MutexLock lock(mutex_);
    --num_live_;
    if (idle_.size() < kMaxIdleFibers) return idle_.push_back(fiber);
  }
  fiber->Delete();
}

int FiberPool::num_live() const {
  absl::MutexLock lock(mutex_);
  return num_live_;
}

}  // namespace mlrt::internal
