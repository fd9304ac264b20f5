#ifndef MLRT_COMPILER_PASSES_BODY_SCHEDULE_H_
#define MLRT_COMPILER_PASSES_BODY_SCHEDULE_H_

#include <vector>

#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// When each part of a loop's body runs, so that iterations overlap the most.
//
// The order is: what the predicate needs; what needs no other carried value;
// what the next iteration needs; and the rest. Each await stands just before
// its first use and each promise just after its producer. An iteration then
// holds a carried value from the one to the other, and the longest such span is
// how often iterations can start.
struct BodySchedule {
  static constexpr int kNever = -1;

  std::vector<int> order;  // Of the body's instructions.
  // How many instructions run before each await and each set. Position 0 is the
  // predicate, and the others are those of the loop's arguments.
  std::vector<int> await_at;
  std::vector<int> set_at;
};

BodySchedule ScheduleBody(const Function& function, const Instruction& loop);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_PASSES_BODY_SCHEDULE_H_
