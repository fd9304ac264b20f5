#ifndef MLRT_TOOLS_TUNE_CHART_H_
#define MLRT_TOOLS_TUNE_CHART_H_

#include <cstdint>
#include <string>
#include <vector>

#include "tools/estimate.h"

namespace mlrt::tools {

// A measure against the window. The report's style sheet gives its colours.
struct Chart {
  struct Point {
    int64_t window;  // `auto` is drawn as a level across the chart.
    Estimate value;
    bool is_chosen;
  };

  std::string ToSvg() const;

  std::string title;  // Ours, and never a name from the model.
  std::string (*spell)(double value);
  double unit_step;           // From one unit of `spell` to the next.
  std::vector<Point> points;  // Ascending, and at least one.
};

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_TUNE_CHART_H_
