// Ratios that hold up on a noisy machine.

#ifndef MLRT_BENCH_PAIRS_H_
#define MLRT_BENCH_PAIRS_H_

#include <functional>

#include "tools/estimate.h"

namespace mlrt {

struct Comparison {
  Estimate ratio;  // The first's time over the second's.
  double first_seconds = 0;
};

// The median of as many calls as fit in `seconds`, and at least one, after one
// that is not counted.
double MedianSeconds(const std::function<void()>& work, double seconds);

// Times the two in turn with MedianSeconds(), `pairs` times.
Comparison Compare(const std::function<void()>& first,
                   const std::function<void()>& second, int pairs = 15,
                   double seconds_each = 0.05);

double SecondsOf(const std::function<void()>& work);

}  // namespace mlrt

#endif  // MLRT_BENCH_PAIRS_H_
