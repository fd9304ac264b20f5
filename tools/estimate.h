#ifndef MLRT_TOOLS_ESTIMATE_H_
#define MLRT_TOOLS_ESTIMATE_H_

#include <cstddef>
#include <vector>

namespace mlrt {

// The median of some samples, and an interval that holds the true median with
// at least 95% confidence, whatever their distribution.
struct Estimate {
  // With fewer samples, the interval is only their range.
  static constexpr size_t kFewestSamples = 6;

  static Estimate Of(std::vector<double> samples);

  double median = 0;
  double low = 0;
  double high = 0;
};

}  // namespace mlrt

#endif  // MLRT_TOOLS_ESTIMATE_H_
