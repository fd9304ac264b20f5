// Large programs in several forms, for measuring the compiler.

#ifndef MLRT_BENCH_LARGE_PROGRAMS_H_
#define MLRT_BENCH_LARGE_PROGRAMS_H_

#include <string>
#include <vector>

namespace mlrt::internal {

struct LargeProgram {
  std::string name;
  // Makes .mlasm text of about that many instructions. Its inputs are `n`, an
  // i64 that bounds its loops, and `x`, an f32[4]. Its output is `y`.
  std::string (*make)(int size);
};

std::vector<LargeProgram> LargePrograms();

}  // namespace mlrt::internal

#endif  // MLRT_BENCH_LARGE_PROGRAMS_H_
