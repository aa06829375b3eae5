#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "train/report_html.h"
#include "train/report_sections.h"

namespace foveal::html {
namespace {

using History = std::span<const HistoryPoint>;

/// The plot's edges, within a picture of 340 by 240.
constexpr double left = 52;
constexpr double right = 328;
constexpr double top = 20;
constexpr double bottom = 202;

struct Series {
  std::string_view name;
  /// A CSS class.
  std::string_view colour;
  std::optional<double> HistoryPoint::* field;
  double scale = 1;

  std::optional<double> at(const HistoryPoint& point) const {
    const std::optional<double>& value = point.*field;
    return value && std::isfinite(*value) ? std::optional(*value * scale) : std::nullopt;
  }
};

/// Covers a range in a few steps of 1, 2 or 5 times a power of ten.
class Axis {
 public:
  Axis(double low, double high, double least_step) {
    const double rough = std::max((high > low ? high - low : std::abs(high)) / 5, least_step);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double multiple : {10, 5, 2, 1}) step_ = multiple * power >= rough ? multiple * power : step_;
    first_ = std::floor(low / step_);
    steps_ = std::max(static_cast<int>(std::ceil(high / step_ - 1e-9) - first_), 1);
  }

  int steps() const { return steps_; }
  double tick(int number) const { return (first_ + number) * step_; }
  double place(double value, double from, double to) const {
    return std::lerp(from, to, (value / step_ - first_) / steps_);
  }

 private:
  double step_ = 1;
  double first_ = 0;
  int steps_ = 1;
};

class Chart {
 public:
  Chart(History history, double low, double high)
      : history_(history),
        epochs_(0, history.back().epoch, 1),
        values_(low, high, std::max(high * 1e-3, 1e-12)) {}

  std::string grid() const {
    std::string svg;
    for (int i = 0; i <= values_.steps(); ++i) {
      svg += fmt::format(
          R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4:g}</text>)",
          left, y(values_.tick(i)), right, left - 6, values_.tick(i));
    }
    for (int i = 0; i <= epochs_.steps(); ++i) {
      svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:g}</text>)", x(epochs_.tick(i)),
                         bottom + 16, epochs_.tick(i));
    }
    return svg + fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">Epoch</text>)", (left + right) / 2,
                             bottom + 33);
  }

  /// A line where each later stage begins.
  std::string stages() const {
    std::string svg;
    for (std::size_t i = 1; i < history_.size(); ++i) {
      if (history_[i].stage == history_[i - 1].stage) continue;
      svg += fmt::format(
          R"(<path class="stage" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" dx="4">{4}</text>)",
          x(history_[i - 1].epoch), top - 14, bottom, top - 6, escaped(history_[i].stage));
    }
    return svg;
  }

  std::string curve(const Series& series) const {
    std::string line;
    std::string marks;
    for (const HistoryPoint& point : history_) {
      const std::optional<double> value = series.at(point);
      if (!value) continue;
      line += fmt::format("{:.1f},{:.1f} ", x(point.epoch), y(*value));
      marks += fmt::format(
          R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}"{}><title>{}, epoch {:g}: {:.4g}</title></circle>)",
          x(point.epoch), y(*value), history_.size() > 40 ? 1 : 2.5, point.kept ? R"( class="kept")" : "",
          escaped(point.stage), point.epoch, *value);
    }
    return fmt::format(R"(<g class="curve {}"><polyline points="{}"/>{}</g>)", series.colour, line, marks);
  }

 private:
  double x(double epoch) const { return epochs_.place(epoch, left, right); }
  double y(double value) const { return values_.place(value, bottom, top); }

  History history_;
  Axis epochs_;
  Axis values_;
};

std::string figure(std::string_view title, History history, std::initializer_list<Series> all) {
  std::vector<double> values;
  std::string legend;
  for (const Series& series : all) {
    const std::size_t before = values.size();
    for (const HistoryPoint& point : history) {
      if (const auto value = series.at(point)) values.push_back(*value);
    }
    if (values.size() > before && !series.name.empty()) {
      legend += fmt::format(R"( <span class="{}">● {}</span>)", series.colour, series.name);
    }
  }
  if (values.empty()) return {};
  const Chart chart(history, std::ranges::min(values), std::ranges::max(values));
  std::string svg = chart.grid() + chart.stages();
  for (const Series& series : all) svg += chart.curve(series);
  return fmt::format(
      R"(<figure><figcaption><b>{0}</b>{1}</figcaption><svg viewBox="0 0 340 240" role="img" aria-label="{0}">{2}</svg></figure>)",
      title, legend, svg);
}

}  // namespace

std::string curves_section(History history, bool multi_label) {
  std::string figures = figure("Loss", history,
                               {{"training", "orange", &HistoryPoint::training_loss},
                                {"validation", "blue", &HistoryPoint::validation_loss}});
  figures += figure(multi_label ? "Validation mean AP, %" : "Validation top-1, %", history,
                    {{"", "blue", &HistoryPoint::validation_score, 100}});
  figures += figure("Learning rate", history, {{"", "orange", &HistoryPoint::learning_rate}});
  if (figures.empty()) return {};
  const bool ringed = std::ranges::any_of(history, &HistoryPoint::kept);
  return fmt::format(
      "<h2>Training</h2><p>{}Augmentation and label smoothing raise only the training loss.</p>"
      "<div class=\"curves\">{}</div>\n",
      ringed ? "A ring marks the model that was saved. " : "", figures);
}

}  // namespace foveal::html
