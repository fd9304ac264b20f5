// What the window `auto` goes by. //bench:parallel_iterations sweeps the cases
// that these figures decide.

#ifndef MLRT_RUNTIME_EXEC_AUTO_WINDOW_H_
#define MLRT_RUNTIME_EXEC_AUTO_WINDOW_H_

#include <cstdint>

namespace mlrt::internal {

// With twice as many iterations as threads in flight, a thread that must wait
// for a carried value usually finds other work.
inline constexpr int64_t kAutoWindowPerThread = 2;
// Iterations that wait outside the run need memory but no thread.
inline constexpr int64_t kAutoWindowWhileWaiting = 64;

// Handing an iteration to another core costs 1 to 3 microseconds. An
// `async_while` hands over its predicate too.
inline constexpr int64_t kShortestOverlappedStep = 5'000;
inline constexpr int64_t kShortestOverlappedItem = 2'000;
// Less remaining work than this is not worth another thread's start.
inline constexpr int64_t kLeastSharedNanos = 15'000;

// A claim costs about 100 ns, so chunks of this length spend 0.5% on claims.
inline constexpr int64_t kChunkNanos = 20'000;
inline constexpr int64_t kFastestChunkGrowth = 8;

// Notices short iterations that do not overlap although they are let to, as
// when one carried value holds up the whole body. They then only pay for their
// hand-overs, so the loop *rests*: it goes back to one runner for a while.
//
// It compares the time that some iterations worked with the time that the same
// ones took together, so uneven costs do not mislead it.
class OverlapGauge {
 public:
  bool is_measuring() const { return began_at_ >= 0; }
  bool is_resting() const { return rest_ > 0; }

  // A recruit has started.
  void OnRecruit(int64_t now);
  // An iteration has ended while the gauge is measuring, or resting.
  void OnIteration(int64_t now, int64_t nanos_worked);
  void OnRestedIteration() { --rest_; }

 private:
  static constexpr int64_t kIterationsMeasured = 24;
  static constexpr double kLeastOverlap = 1.1;
  // Beside a longer iteration a hand-over is too small to matter.
  static constexpr int64_t kLongestShortIteration = 100'000;
  // In iterations. Each rest that follows another is longer.
  static constexpr int64_t kShortestRest = 256;
  static constexpr int64_t kLongestRest = 4096;

  int64_t began_at_ = -1;
  int64_t num_iterations_ = 0;
  int64_t nanos_worked_ = 0;
  int64_t rest_ = 0;
  int64_t next_rest_ = kShortestRest;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_AUTO_WINDOW_H_
