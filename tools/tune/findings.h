// What tuning found, in words that the terminal and the report share.

#ifndef MLRT_TOOLS_TUNE_FINDINGS_H_
#define MLRT_TOOLS_TUNE_FINDINGS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "tools/table.h"
#include "tools/tune/race.h"
#include "tools/tune/tuner.h"

namespace mlrt::tools {

// None of these is escaped: names from the model stand in them as they are.
struct Findings {
  struct Loop {
    std::string title;
    std::string verdict;
    Table table;
    RaceResult race;
  };

  static Findings Of(const Tuning& tuning, const std::string& model,
                     const TuneOptions& options, int threads);
  std::string ToText() const;

  std::string model;
  std::string setting;       // The goal, the clients and the threads.
  std::string time_heading;  // What the goal times.
  std::vector<Loop> loops;
  std::vector<std::string> conclusions;
};

std::string SpellWindow(int64_t window);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_TUNE_FINDINGS_H_
