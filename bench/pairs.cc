#include "bench/pairs.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <utility>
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

double SecondsOf(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

Comparison Compare(const std::function<void()>& first,
                   const std::function<void()>& second, int pairs,
                   double seconds_each) {
  const auto time = [&](const std::function<void()>& work) {
    work();
    std::vector<double> times;
    for (double spent = 0; spent < seconds_each;)
      spent += times.emplace_back(SecondsOf(work));
    std::ranges::sort(times);
    return times[times.size() / 2];
  };
  std::vector<double> firsts;
  std::vector<double> seconds;
  std::vector<double> ratios;
  for (int pair = 0; pair < pairs; ++pair) {
    firsts.push_back(time(first));
    seconds.push_back(time(second));
    ratios.push_back(firsts.back() / seconds.back());
  }
  return {Estimate::Of(std::move(ratios)),
          Estimate::Of(std::move(firsts)).median,
          Estimate::Of(std::move(seconds)).median};
}

}  // namespace mlrt
