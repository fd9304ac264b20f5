// Figures and tables, as people read them.

#ifndef MLRT_TOOLS_TABLE_H_
#define MLRT_TOOLS_TABLE_H_

#include <string>
#include <vector>

namespace mlrt::tools {

// To three digits, with a unit: "69.1 µs", "1.25 MiB".
std::string SpellSeconds(double seconds);
std::string SpellBytes(double bytes);

struct Table {
  // Cells may hold any bytes. Each line begins with two spaces.
  std::string ToText() const;

  std::vector<std::vector<std::string>> rows;  // The headings come first.
  // These come first and are set to the right. The rest are words.
  size_t num_figure_columns = 0;
};

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_TABLE_H_
