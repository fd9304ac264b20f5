// A loop of made-up work, as mlrt and as plain oneTBB run it.
//
// Each iteration does its free work, waits, and then does its serial work on a
// value that it gets from the iteration before.

#ifndef MLRT_BENCH_SYNTHETIC_LOOP_H_
#define MLRT_BENCH_SYNTHETIC_LOOP_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/exec/execute.h"
#include "runtime/fiber/scheduler.h"
#include "tbb/task_arena.h"

namespace mlrt::internal {

struct LoopShape {
  bool is_pmap = false;
  int64_t nanos = 0;  // The mean work of an iteration.
  int64_t serial_percent = 0;
  int64_t skew =
      1;  // One iteration in eight, at random, costs this many times more.
  int64_t wait_micros = 0;
};

// Each way to run it returns a digest of all its results.
class SyntheticLoop {
 public:
  explicit SyntheticLoop(const LoopShape& shape);

  int64_t trips() const { return std::ssize(free_rounds_); }

  uint64_t RunOnMlrt(Scheduler& scheduler, const ExecuteOptions& options) const;
  // With parallel_for if the loop is a map, and otherwise parallel_pipeline. A
  // wait holds its thread.
  uint64_t RunOnTbb(tbb::task_arena& arena, int64_t window) const;
  // A C++ loop, without the waits.
  uint64_t RunWorkAlone() const;

  // The least that the dependences, the threads and the window allow, given
  // what RunWorkAlone() takes.
  double IdealSeconds(double work_seconds, int threads, int64_t window) const;
  double wait_seconds() const {
    return 1e-6 * static_cast<double>(shape_.wait_micros);
  }

 private:
  bool is_map() const { return shape_.is_pmap && shape_.serial_percent == 0; }
  uint64_t FreeWork(int64_t i, bool waits) const;

  const LoopShape shape_;
  std::vector<int64_t> free_rounds_;
  std::vector<int64_t> serial_rounds_;
  std::unique_ptr<const Executable> executable_;
  std::vector<Value> inputs_;
};

}  // namespace mlrt::internal

#endif  // MLRT_BENCH_SYNTHETIC_LOOP_H_
