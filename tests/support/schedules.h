// Runs text programs under every kind of schedule.

#ifndef MLRT_TESTS_SUPPORT_SCHEDULES_H_
#define MLRT_TESTS_SUPPORT_SCHEDULES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/exec/execute.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {

// Real threads, or the seeded scheduler if `threads` is 0.
struct Schedule {
  std::shared_ptr<Scheduler> MakeScheduler() const;
  friend std::ostream& operator<<(std::ostream& out, const Schedule& schedule);

  int threads = 0;
  uint64_t seed = 0;
  std::optional<int64_t> window;
};

// 1, 2 and 8 threads and `num_seeds` seeds, each with several windows.
std::vector<Schedule> AllSchedules(int num_seeds = 6);

// The built-in ops, and those that the test adds.
void AddBuiltinOps(OpRegistry& registry);

// Loads text as it is, with no passes. The text must be valid.
std::unique_ptr<const Executable> LoadText(std::string_view text,
                                           const OpRegistry* ops = nullptr);

// "3, [1,2], list(1, 2)" for integer outputs, or "error: MESSAGE".
std::string Describe(const absl::StatusOr<std::vector<Value>>& outcome);

// Runs under one schedule, and fails the test if a fiber is left over.
absl::StatusOr<std::vector<Value>> RunUnder(const Schedule& schedule,
                                            const Executable& executable,
                                            const std::vector<Value>& inputs,
                                            ExecuteOptions options = {});

// Runs under all schedules, and fails the test unless they agree. Returns what
// Describe() says of the outcome.
std::string RunEverywhere(const Executable& executable,
                          const std::vector<int64_t>& inputs,
                          const ExecuteOptions& options = {});

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_SUPPORT_SCHEDULES_H_
