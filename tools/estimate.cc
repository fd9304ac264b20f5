#include "tools/estimate.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace mlrt {

Estimate Estimate::Of(std::vector<double> samples) {
  std::ranges::sort(samples);
  const size_t count = samples.size();
  // How many samples lie below the true median is binomial.
  size_t dropped = 0;
  double term = std::pow(0.5, count);
  for (double tail = term; dropped < count / 2; ++dropped) {
    term *=
        static_cast<double>(count - dropped) / static_cast<double>(dropped + 1);
    tail += term;
    if (tail > 0.025) break;
  }
  return {samples[count / 2], samples[dropped], samples[count - 1 - dropped]};
}

}  // namespace mlrt
