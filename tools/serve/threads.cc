#include "tools/serve/threads.h"

#include <functional>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace mlrt::serve {

void WorkOn(size_t bytes, std::function<void()> work) {
  // This much takes at most a few milliseconds to read or write as JSON.
  constexpr size_t kQuickBytes = 32 << 10;
  if (bytes <= kQuickBytes) return work();
  const auto shared = std::make_shared<std::function<void()>>(std::move(work));
  try {
    std::thread([shared] { (*shared)(); }).detach();
  } catch (const std::system_error&) {
    (*shared)();  // There are no more threads to be had.
  }
}

EventLoop::EventLoop() {
  std::thread([this] { Run(); }).detach();
}

void EventLoop::Post(std::function<void()> task, absl::Duration delay) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.emplace(Now() + delay, std::move(task));
  }
  changed_.notify_one();
}

void EventLoop::Repeat(absl::Duration interval,
                       const std::function<void()>& task) {
  Post(
      [this, interval, task] {
        task();
        Repeat(interval, task);
      },
      interval);
}

void EventLoop::Run() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return !tasks_.empty(); });
    if (const absl::Duration wait = tasks_.begin()->first - Now();
        wait > absl::ZeroDuration()) {
      changed_.wait_for(lock, absl::ToChronoNanoseconds(wait));
      continue;
    }
    auto task = tasks_.extract(tasks_.begin());
    lock.unlock();
    task.mapped()();
    task = {};  // What it holds may post as it goes.
    lock.lock();
  }
}

}  // namespace mlrt::serve
