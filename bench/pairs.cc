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

double MedianSeconds(const std::function<void()>& work, double seconds) {
  work();
  std::vector<double> times;
  for (double spent = 0; times.empty() || spent < seconds;) {
    spent += times.emplace_back(SecondsOf(work));
  }
  return Estimate::Of(std::move(times)).median;
}

Comparison Compare(const std::function<void()>& first,
                   const std::function<void()>& second, int pairs,
                   double seconds_each) {
  std::vector<double> firsts;
  std::vector<double> seconds;
  std::vector<double> ratios;
  for (int pair = 0; pair < pairs; ++pair) {
    firsts.push_back(MedianSeconds(first, seconds_each));
    seconds.push_back(MedianSeconds(second, seconds_each));
    ratios.push_back(firsts.back() / seconds.back());
  }
  return {Estimate::Of(std::move(ratios)),
          Estimate::Of(std::move(firsts)).median,
          Estimate::Of(std::move(seconds)).median};
}

}  // namespace mlrt
