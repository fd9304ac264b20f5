#include "tools/table.h"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tools/console.h"

namespace mlrt::tools {
namespace {

std::string Spell(double amount, double step,
                  std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; amount >= 999.5 && unit + 1 != units.end(); ++unit) amount /= step;
  return absl::StrFormat("%.*f %s",
                         amount >= 99.95 || amount == 0 ? 0
                         : amount >= 9.995              ? 1
                                                        : 2,
                         amount, *unit);
}

// In characters of UTF-8.
size_t WidthOf(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

std::string SpellSeconds(double seconds) {
  return Spell(seconds * 1e9, 1000, {"ns", "µs", "ms", "s"});
}

std::string SpellBytes(double bytes) {
  if (bytes < 1000) return absl::StrFormat("%.0f B", bytes);
  return Spell(bytes / 1024, 1024, {"KiB", "MiB", "GiB", "TiB"});
}

std::string Table::ToText() const {
  // A longer cell pushes its own row to the right, and no other.
  constexpr size_t kWidestColumn = 60;
  std::vector<size_t> widths(rows.front().size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const size_t width = WidthOf(DefuseLine(row[i]));
      if (width <= kWidestColumn) widths[i] = std::max(widths[i], width);
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = DefuseLine(row[i]);
      const std::string padding(widths[i] - std::min(widths[i], WidthOf(cell)),
                                ' ');
      absl::StrAppend(&line, "  ",
                      i < num_figure_columns ? padding + cell : cell + padding);
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

}  // namespace mlrt::tools
