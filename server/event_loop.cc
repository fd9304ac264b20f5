#include "server/event_loop.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <thread>
#include <utility>

#include "boost/asio/executor_work_guard.hpp"
#include "boost/asio/io_context.hpp"
#include "boost/asio/post.hpp"
#include "boost/asio/steady_timer.hpp"
#include "boost/asio/thread_pool.hpp"

namespace mlrt::server {
namespace {

namespace asio = boost::asio;

asio::thread_pool& Workers() {
  // More than a small machine has cores, so that a few huge messages leave
  // some.
  constexpr unsigned kFewest = 8;
  static auto* const kPool = new asio::thread_pool(
      std::max(kFewest, std::thread::hardware_concurrency()));
  return *kPool;
}

}  // namespace

void WorkOn(size_t bytes, std::function<void()> work) {
  // This much takes at most a few milliseconds to read or write as JSON.
  constexpr size_t kQuickBytes = 32 << 10;
  if (bytes <= kQuickBytes) return work();
  asio::post(Workers(), std::move(work));
}

EventLoop::EventLoop() : io_(std::make_shared<asio::io_context>(1)) {
  Workers();  // Its threads start now, and not under load.
  std::thread([io = io_] {
    const auto for_ever = asio::make_work_guard(*io);
    io->run();
  }).detach();
}

void EventLoop::Post(std::function<void()> task, absl::Duration delay) {
  if (delay <= absl::ZeroDuration()) return asio::post(*io_, std::move(task));
  const auto timer = std::make_shared<asio::steady_timer>(
      *io_, absl::ToChronoNanoseconds(delay));
  timer->async_wait(
      [timer, task = std::move(task)](boost::system::error_code) { task(); });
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

}  // namespace mlrt::server
