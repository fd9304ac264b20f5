// Ratios that hold up on a noisy machine.

#ifndef MLRT_BENCH_PAIRS_H_
#define MLRT_BENCH_PAIRS_H_

#include <functional>
#include <vector>

namespace mlrt {

// The median of some samples, and an interval that holds the true median with
// at least 95% confidence, whatever their distribution. It needs 6 or more.
struct Estimate {
  static Estimate Of(std::vector<double> samples);

  double median = 0;
  double low = 0;
  double high = 0;
};

struct Comparison {
  Estimate ratio;  // The first's time over the second's.
  double first_seconds = 0;
  double second_seconds = 0;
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
