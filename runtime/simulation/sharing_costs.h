#ifndef MLRT_RUNTIME_SIMULATION_SHARING_COSTS_H_
#define MLRT_RUNTIME_SIMULATION_SHARING_COSTS_H_

#include <cstdint>
#include <optional>

namespace mlrt::internal {

// What threads pay for working together, in nanoseconds. The defaults are round
// figures for a server.
struct SharingCosts {
  // Measures them between two threads, in about a tenth of a second. Gives
  // nothing if the process has only one CPU.
  static std::optional<SharingCosts> Measure();

  int64_t line = 100;  // To fetch a cache line that another core has.
  int64_t lock = 100;  // To take a free lock that another thread last held.
  // For a fiber to go on with another thread, and what the scheduler's own
  // lines and locks, which are charged as such, leave of that.
  int64_t hand_over = 1'500;
  int64_t hand_over_rest = 500;
  int64_t wake_call = 3'000;  // For the thread that wakes another,
  int64_t wake_up = 50'000;   // and until that one runs.
  // What a core keeps of the constants that it reads.
  int64_t own_cache_bytes = 768 << 10;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_SIMULATION_SHARING_COSTS_H_
