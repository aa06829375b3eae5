#include "train/report.h"

#include <algorithm>

#include "core/check.h"
#include "core/file.h"
#include "train/report_html.h"
#include "train/report_sections.h"

namespace foveal {
namespace {

using namespace html;

/// More classes than this are listed worst first.
constexpr std::size_t classes_at_a_glance = 15;

std::string entry(std::string_view term, std::string_view value) {
  return fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", term, value);
}

std::string facts(const Report& report) {
  std::string list;
  for (const auto& [name, value] : report.facts) list += entry(isolated(name), isolated(value));
  return fmt::format("<dl class=\"facts\">{}</dl>\n", list);
}

std::string totals(const Report& report, const Metrics& metrics) {
  if (metrics.images() == 0) return "<p>No images were set aside to measure the model on.</p>\n";
  std::string list;
  if (metrics.multi_label()) {
    list += entry("Mean AP", percent(metrics.mean_average_precision()));
    list += entry("Exact match", percent(metrics.exact_match()));
    list += entry("Micro F1", percent(metrics.micro_f1()));
  } else {
    list += entry("Top-1", percent(metrics.top1()));
    if (metrics.classes().size() > 5) list += entry("Top-5", percent(metrics.top5()));
  }
  list += entry("Macro F1", percent(metrics.macro_f1()));
  list += entry("Loss", fmt::format("{:.3f}", metrics.loss()));
  list += entry("Images", grouped(metrics.images()));
  if (!report.skipped.empty()) list += entry("Skipped", grouped(std::ssize(report.skipped)));
  return fmt::format("<dl class=\"totals\">{}</dl>\n", list);
}

std::string with_number(std::string_view name, std::string_view number, std::string_view colour = {}) {
  return fmt::format(R"(<div class="beside {}">{}<small>{}</small></div>)", colour, clipped(name), number);
}

std::string commonest_mistake(Index label, const Report& report, const Metrics& metrics) {
  Index most = 0;
  Index other = 0;
  const Metrics::Confusion& confusion = metrics.confusion();
  for (auto cell = confusion.lower_bound({label, 0}); cell != confusion.lower_bound({label + 1, 0}); ++cell) {
    if (cell->first.second == label || cell->second <= most) continue;
    other = cell->first.second;
    most = cell->second;
  }
  return most > 0 ? with_number(report.classes[other], "×" + grouped(most)) : "";
}

std::string class_row(Index label, const Report& report, const Metrics& metrics) {
  const ClassCounts& counts = metrics.classes()[label];
  return fmt::format("<tr><td>{}</td><td class=\"n\">{}</td>{}{}{}{}<td>{}</td></tr>\n",
                     clipped(report.classes[label]), grouped(counts.labelled), bar(counts.precision()),
                     bar(counts.recall()), bar(counts.f1()),
                     metrics.multi_label() ? bar(metrics.average_precision(label)) : "",
                     commonest_mistake(label, report, metrics));
}

std::string classes_section(const Report& report, const Metrics& metrics) {
  std::vector<Index> labels = metrics.classes_in_use();
  if (labels.empty()) return {};
  std::string note =
      "Precision is the share of a class's predictions that are right; recall, the share of its images that "
      "are found.";
  if (labels.size() > classes_at_a_glance) {
    std::ranges::stable_sort(labels, {}, [&](Index label) {
      const ClassCounts& counts = metrics.classes()[label];
      return std::pair(counts.labelled > 0 ? counts.f1() : 2, -counts.labelled);
    });
    note += fmt::format(" The {} classes are listed worst first; the table scrolls.",
                        grouped(std::ssize(labels)));
  }
  if (const Index unused = std::ssize(report.classes) - std::ssize(labels); unused > 0) {
    note += fmt::format(" Classes with no image and no prediction ({}) are left out.", grouped(unused));
  }
  std::string rows;
  for (const Index label : labels) rows += class_row(label, report, metrics);
  return fmt::format(
      R"(<h2>Classes</h2><p>{}</p><div class="long" tabindex="0"><table class="list"><tr><th>Class</th>)"
      R"(<th class="n">Images</th><th class="n">Precision</th><th class="n">Recall</th><th class="n">F1</th>)"
      "{}<th>Most often taken for</th></tr>\n{}</table></div>\n",
      note, metrics.multi_label() ? R"(<th class="n">AP</th>)" : "", rows);
}

/// A file that has gone since it was measured must not cost the report.
std::string picture_of(const Example& example) {
  try {
    return thumbnail(example.read());
  } catch (const Error& error) {
    return fmt::format(R"(<div class="gone" title="{}">Cannot be read</div>)", escaped(error.what()));
  }
}

std::string mistake_figure(const Mistake& mistake, const Report& report) {
  check(mistake.image >= 0 && mistake.image < std::ssize(report.examples), "the report has no image {}",
        mistake.image);
  const Example& example = report.examples[mistake.image];
  const auto line = [&](const std::optional<Mistake::Scored>& scored, const char* sign,
                        std::string_view colour) {
    return scored ? with_number(sign + report.classes[scored->label], percent(scored->probability), colour)
                  : "";
  };
  return fmt::format(
      "<figure>{}<figcaption>{}{}<bdi class=\"clip\" title=\"{}\">{}</bdi></figcaption></figure>\n",
      picture_of(example), line(mistake.missed, "✓\u00A0", "blue"), line(mistake.wrong, "✗\u00A0", "orange"),
      escaped(example.path.string()), escaped(example.path.filename().string()));
}

std::string mistakes_section(const Report& report, const Metrics& metrics) {
  if (metrics.worst_mistakes().empty()) return {};
  std::string figures;
  for (const Mistake& mistake : metrics.worst_mistakes()) figures += mistake_figure(mistake, report);
  return fmt::format(
      R"(<h2>Worst mistakes</h2><p>The <span class="blue">✓ label</span> that was missed and the )"
      R"(<span class="orange">✗ prediction</span> that was wrong, with the model's probability for each. )"
      "Wrong labels show up here.</p><div class=\"mistakes\">{}</div>\n",
      figures);
}

}  // namespace

std::string report_page(const Report& report, const Metrics& metrics) {
  check(report.classes.size() == metrics.classes().size(), "the report has {} names for {} classes",
        report.classes.size(), metrics.classes().size());
  return page_start(report.title) + facts(report) + totals(report, metrics) +
         curves_section(report.history, metrics.multi_label()) + classes_section(report, metrics) +
         confusion_section(report.classes, metrics) + mistakes_section(report, metrics) +
         page_end(report.skipped);
}

void write_report(const std::filesystem::path& file, const Report& report, const Metrics& metrics) {
  PendingFile page(file);
  page.append(report_page(report, metrics));
  page.commit();
}

}  // namespace foveal
