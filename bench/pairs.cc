#include "bench/pairs.h"

#include <chrono>
#include <functional>
#include <utility>
#include <vector>

namespace mlrt {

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
  std::vector<double> ratios;
  for (int pair = 0; pair < pairs; ++pair) {
    firsts.push_back(MedianSeconds(first, seconds_each));
    ratios.push_back(firsts.back() / MedianSeconds(second, seconds_each));
  }
  return {Estimate::Of(std::move(ratios)),
          Estimate::Of(std::move(firsts)).median};
}

}  // namespace mlrt
