// As in http_server.cc: Asio must be the same in both.
#define BOOST_ASIO_NO_DEPRECATED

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

// Huge messages have a pool of their own, so that they hold up no others.
asio::thread_pool& WorkersFor(size_t bytes) {
  constexpr size_t kHugeBytes = 4 << 20;
  constexpr unsigned kFewestThreads = 4;
  const auto make = [&] {
    return new asio::thread_pool(
        std::max(kFewestThreads, std::thread::hardware_concurrency()));
  };
  static asio::thread_pool* const kPools[] = {make(), make()};
  return *kPools[bytes >= kHugeBytes ? 1 : 0];
}

}  // namespace

void WorkOn(size_t bytes, std::function<void()> work) {
  // This much takes at most a few milliseconds to read or write as JSON.
  constexpr size_t kQuickBytes = 32 << 10;
  if (bytes <= kQuickBytes) return work();
  asio::post(WorkersFor(bytes), std::move(work));
}

EventLoop::EventLoop() : io_(std::make_shared<asio::io_context>(1)) {
  WorkersFor(0);  // The threads start now, and not under load.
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
