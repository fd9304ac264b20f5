#ifndef MLRT_RUNTIME_SIMULATION_SIMULATION_H_
#define MLRT_RUNTIME_SIMULATION_SIMULATION_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"
#include "runtime/simulation/sharing_costs.h"

namespace mlrt::internal {

// Runs the real scheduler, loops and kernels on *virtual threads*, as if each
// had a core.
//
//   Simulation simulation(costs);
//   Runtime runtime({.threads = 64, .enqueue = simulation.enqueue()});
//   simulation.Run([&] {
//     const int64_t began = simulation.Now();
//     outputs = runtime.Run(program, inputs);
//     nanos = simulation.Now() - began;
//   });
//
// They take turns on the calling thread, the one whose clock is earliest first.
// A clock advances by the time that its thread's code takes, and by `costs` for
// what would pass between cores. It knows the runtime's own atomics and locks,
// and which weights a core would have in its cache, but not other tensors'
// bytes or reference counts, nor memory bandwidth.
//
// No real thread may take part, so the runs must be blocking ones, with no
// host's op that answers later and no cancellation from outside.
class Simulation {
 public:
  static constexpr int kMostThreads = 256;

  enum class Work {
    kMeasured,
    kSpentOnly,  // Code takes no time but for Spend(), so runs repeat exactly.
  };
  struct Counts {
    int64_t lines_moved = 0;
    int64_t locks_shared = 0;  // Taken after another thread.
    int64_t hand_overs = 0;
    int64_t wake_ups = 0;
  };

  explicit Simulation(const SharingCosts& costs, Work work = Work::kMeasured);
  ~Simulation();

  // Returns once `main`, and all the threads that it started, have ended.
  void Run(absl::FunctionRef<void()> main);

  // ---- For virtual threads. ----

  // What starts another. It must not outlive the simulation.
  std::function<void(std::function<void()>)> enqueue();
  int64_t Now();
  void Spend(int64_t nanos);

  const Counts& counts() const;

 private:
  class Machine;

  const std::unique_ptr<Machine> machine_;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_SIMULATION_SIMULATION_H_
