#include "tools/tune/chart.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "api/mlrt.h"

namespace mlrt::tools {
namespace {

constexpr double kWidth = 440;
constexpr double kHeight = 260;
constexpr double kLeft = 70;
constexpr double kRight = kWidth - 40;
constexpr double kTop = 36;
constexpr double kBottom = kHeight - 44;

// From zero, unless the values differ so much that the small ones would be
// lost.
class Scale {
 public:
  Scale(double least, double most, double unit_step)
      : is_logarithmic_(least > 0 && most > 10 * least) {
    // Ticks are round in the unit that their labels will have.
    const auto unit_of = [&](double value) {
      return std::pow(unit_step,
                      std::floor(std::log(value) / std::log(unit_step)));
    };
    const auto round_up = [&](double value) {
      const double unit = unit_of(value);
      for (double round : {1, 2, 5, 10, 20, 50, 100, 200, 500}) {
        if (round * unit >= value) return round * unit;
      }
      return unit_step * unit;
    };
    if (is_logarithmic_) {
      const double factor = most > 100 * least ? 6 : 1.5;
      ticks_ = {round_up(least / 2.5)};
      while (ticks_.back() < most)
        ticks_.push_back(round_up(factor * ticks_.back()));
    } else {
      const double step = most > 0 ? round_up(most / 5) : 1;
      ticks_ = {0, step};
      while (ticks_.back() < most) ticks_.push_back(ticks_.back() + step);
    }
  }

  const std::vector<double>& ticks() const { return ticks_; }
  bool is_logarithmic() const { return is_logarithmic_; }
  double Y(double value) const {
    const double share = is_logarithmic_
                             ? std::log(value / ticks_.front()) /
                                   std::log(ticks_.back() / ticks_.front())
                             : value / ticks_.back();
    return kBottom - share * (kBottom - kTop);
  }

 private:
  const bool is_logarithmic_;
  std::vector<double> ticks_;
};

std::string Text(const char* style, double x, double y,
                 const std::string& text) {
  return absl::StrFormat(R"(<text class="%s" x="%.1f" y="%.1f">%s</text>)",
                         style, x, y, text);
}

std::string Level(const char* style, double y) {
  return absl::StrFormat(R"(<path class="%s" d="M%.0f %.1fH%.0f"/>)", style,
                         kLeft, y, kRight);
}

}  // namespace

std::string Chart::ToSvg() const {
  double least = points.front().value.low;
  double most = 0;
  for (const Point& point : points) {
    least = std::min(least, point.value.low);
    most = std::max(most, point.value.high);
  }
  const Scale scale(least, most, unit_step);
  std::string svg = absl::StrFormat(
      R"(<svg viewBox="0 0 %.0f %.0f" role="img" aria-label="%s against the window">)",
      kWidth, kHeight, title);
  absl::StrAppend(&svg,
                  Text("title", kLeft, 18,
                       title + (scale.is_logarithmic() ? " (log scale)" : "")),
                  Text("middle", (kLeft + kRight) / 2, kHeight - 6, "window"));
  for (double tick : scale.ticks()) {
    absl::StrAppend(&svg, Level("grid", scale.Y(tick)),
                    Text("end", kLeft - 8, scale.Y(tick) + 4,
                         tick == 0 ? "0" : spell(tick)));
  }

  // The windows are mostly powers of two, so even steps are a log scale.
  const bool has_auto = points.front().window == kAutoWindow;
  const double step =
      (kRight - kLeft) /
      std::max(std::ssize(points) - (has_auto ? 1.0 : 0.0), 1.0);
  double x = kLeft + step / 2;
  std::string line;
  std::string marks;
  for (const auto& [window, value, is_chosen] : points) {
    const double y = scale.Y(value.median);
    if (window == kAutoWindow) {
      absl::StrAppend(
          &marks, Level(is_chosen ? "auto chosen" : "auto", y),
          Text(is_chosen ? "chosen" : "", kRight + 6, y + 4, "auto"));
      continue;
    }
    absl::StrAppendFormat(&line, "%.1f,%.1f ", x, y);
    absl::StrAppendFormat(
        &marks,
        R"(<path class="interval" d="M%.1f %.1fV%.1f"/>)"
        R"(<circle class="%s" cx="%.1f" cy="%.1f" r="%d"><title>%d: %s</title></circle>)",
        x, scale.Y(value.low), scale.Y(value.high), is_chosen ? "chosen" : "",
        x, y, is_chosen ? 6 : 3, window, spell(value.median));
    marks += Text("middle", x, kBottom + 18, absl::StrCat(window));
    x += step;
  }
  return absl::StrCat(svg, R"(<polyline points=")", line, R"("/>)", marks,
                      "</svg>\n");
}

}  // namespace mlrt::tools
