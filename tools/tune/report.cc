#include "tools/tune/report.h"

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tools/console.h"
#include "tools/tune/chart.h"

namespace mlrt::tools {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --faint: #59636e; --rule: #d8dee4;
        --data: #0969da; --chosen: #bc4c00 }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161c; --ink: #e6edf3; --faint: #9aa4b0; --rule: #30363d; --data: #58a6ff; --chosen: #ffa657 }
}
body { background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif;
       max-width: 920px; margin: 0 auto; padding: 8px 20px 24px; overflow-wrap: anywhere }
h1 { font-size: 22px; margin-bottom: 0 }
h2 { font-size: 17px; margin: 20px 0 0; padding-top: 16px; border-top: 1px solid var(--rule) }
p { margin: 6px 0 }
footer { color: var(--faint); font-size: 13px; margin-top: 20px }
figure { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 16px; margin: 12px 0 }
.rows { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap; margin: auto }
th, td { padding: 1px 14px; text-align: right }
th { border-bottom: 1px solid var(--rule) }
td:last-child { color: var(--chosen) }
text { fill: var(--faint); font-size: 12px }
text.title { fill: var(--ink); font-weight: 600; font-size: 13px }
.middle { text-anchor: middle }
.end { text-anchor: end }
.grid { stroke: var(--rule) }
.auto { stroke: var(--faint); stroke-width: 1.5; stroke-dasharray: 5 4 }
.interval { stroke: var(--data); stroke-width: 7; opacity: .3 }
polyline { fill: none; stroke: var(--data); stroke-width: 1.5 }
circle { fill: var(--data) }
circle.chosen, text.chosen { fill: var(--chosen); font-weight: 600 }
path.chosen { stroke: var(--chosen) }
</style>
)";

constexpr std::string_view kFooter =
    "<footer>Each window was timed in rounds beside the loop's own, and the "
    "bars are 95% intervals of that ratio. Orange marks the choice: the "
    "smallest window that is as good as the best, or auto if that "
    "is.</footer>\n";

// `text` may be anything, and stays text.
std::string Element(std::string_view tag, std::string_view text) {
  return absl::StrCat(
      "<", tag, ">",
      absl::StrReplaceAll(DefuseLine(text),
                          {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}}),
      "</", tag, ">");
}

std::string TableAsHtml(const Table& table) {
  std::string html = "<div class=\"rows\"><table>\n";
  for (size_t i = 0; i < table.rows.size(); ++i) {
    html += "<tr>";
    for (const std::string& cell : table.rows[i])
      html += Element(i == 0 ? "th" : "td", cell);
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string ChartsOf(const RaceResult& race, std::string time_heading) {
  time_heading[0] = absl::ascii_toupper(time_heading[0]);
  Chart time = {
      .title = time_heading, .spell = SpellSeconds, .unit_step = 1000};
  Chart memory = {
      .title = "Peak memory", .spell = SpellBytes, .unit_step = 1024};
  for (const WindowResult& result : race.windows) {
    if (result.rounds == 0) continue;
    const bool is_chosen = result.window == race.chosen;
    const auto [median, low, high] = result.speedup;
    const double seconds = race.own_seconds / median;
    time.points.push_back({result.window,
                           result.has_interval()
                               ? Estimate{seconds, race.own_seconds / high,
                                          race.own_seconds / low}
                               : Estimate{seconds, seconds, seconds},
                           is_chosen});
    const auto bytes = static_cast<double>(result.peak_memory);
    memory.points.push_back({result.window, {bytes, bytes, bytes}, is_chosen});
  }
  return absl::StrCat("<figure>\n", time.ToSvg(), memory.ToSvg(),
                      "</figure>\n");
}

}  // namespace

std::string ReportAsHtml(const Findings& findings) {
  const std::string title = "The windows of " + findings.model;
  std::string html =
      absl::StrCat(kHead, Element("title", title), "\n", Element("h1", title),
                   "\n", Element("p", findings.setting), "\n");
  for (const std::string& line : findings.conclusions)
    absl::StrAppend(&html, Element("p", line), "\n");
  for (const Findings::Loop& loop : findings.loops) {
    absl::StrAppend(&html, Element("h2", loop.title), "\n",
                    Element("p", loop.verdict), "\n");
    if (loop.race.windows.empty()) continue;
    absl::StrAppend(&html, ChartsOf(loop.race, findings.time_heading),
                    TableAsHtml(loop.table));
  }
  return absl::StrCat(html, findings.loops.empty() ? "" : kFooter, "</html>\n");
}

}  // namespace mlrt::tools
