// What this process may use of the machine.

#ifndef MLRT_RUNTIME_FIBER_MACHINE_H_
#define MLRT_RUNTIME_FIBER_MACHINE_H_

#include <cstdint>
#include <string>

namespace mlrt::internal {

struct MachineLimits {
  int cpus;        // By CPU affinity and the cgroup quota, rounded up.
  int64_t memory;  // Bytes, by physical memory and the cgroup limit.
};

// Read once.
const MachineLimits& ThisMachine();

// Lowers `limits` to those of the cgroups named by `root`/proc/self/cgroup, in
// version 1 or 2, and of their ancestors.
MachineLimits ApplyCgroupLimits(MachineLimits limits, const std::string& root);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_FIBER_MACHINE_H_
