#ifndef MLRT_API_STREAM_READER_H_
#define MLRT_API_STREAM_READER_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>

#include "runtime/base/clock.h"

namespace mlrt::internal {

// Which thread a subscribed run depends on, as far as can be told: the last to
// read an iteration, or at first the one that started it. Thread-safe.
class StreamReader {
 public:
  void NoteRead() { thread_ = std::this_thread::get_id(); }
  void NoteDelivery() { waiting_since_ = SteadyNow(); }
  void NoteRelease() { waiting_since_ = INT64_MAX; }

  bool is_this_thread() const { return thread_ == std::this_thread::get_id(); }
  // Nanoseconds since `start` for which one iteration has held up the run.
  int64_t StalledSince(int64_t start) const {
    return SteadyNow() - std::max<int64_t>(start, waiting_since_);
  }

 private:
  std::atomic<std::thread::id> thread_ = std::this_thread::get_id();
  std::atomic<int64_t> waiting_since_ = INT64_MAX;
};

}  // namespace mlrt::internal

#endif  // MLRT_API_STREAM_READER_H_
