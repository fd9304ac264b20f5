// Where the server's own work is done. Runs are the runtime's business.

#ifndef MLRT_TOOLS_SERVE_THREADS_H_
#define MLRT_TOOLS_SERVE_THREADS_H_

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>

#include "absl/time/time.h"
#include "runtime/base/clock.h"

namespace mlrt::serve {

using internal::Now;

// Does `work` on `bytes` of data: at once if that is quick, and otherwise on a
// new thread, so that a large request holds up no other. Admission bounds the
// number of those threads.
void WorkOn(size_t bytes, std::function<void()> work);

// A thread that runs tasks one at a time, in the order of their times and then
// of their posting. It lasts as long as the process, and so must this object.
class EventLoop {
 public:
  EventLoop();

  // Any thread or fiber may call these.
  void Post(std::function<void()> task,
            absl::Duration delay = absl::ZeroDuration());
  void Repeat(absl::Duration interval, const std::function<void()>& task);

 private:
  [[noreturn]] void Run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<absl::Time, std::function<void()>> tasks_;
};

}  // namespace mlrt::serve

#endif  // MLRT_TOOLS_SERVE_THREADS_H_
