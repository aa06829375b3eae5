#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "data/labelled_set.h"
#include "train/metrics.h"

namespace foveal {

/// One point of the training curves.
struct HistoryPoint {
  /// Such as "probe" or "full". The curves mark where it changes.
  std::string stage;
  /// The epochs done so far, over all stages.
  double epoch = 0;
  std::optional<double> training_loss;
  std::optional<double> validation_loss;
  /// Metrics::score().
  std::optional<double> validation_score;
  std::optional<double> learning_rate;
  /// Whether this is the model that was saved.
  bool kept = false;
};

/// What a report shows beside the metrics. Any text is safe here: none of it becomes markup.
struct Report {
  std::string title;
  /// Names and values, such as {"Data", "photos"}.
  std::vector<std::pair<std::string, std::string>> facts;
  /// A name for each class of the metrics.
  std::span<const std::string> classes;
  /// What the metrics' image numbers point into. The worst mistakes are read again, for their thumbnails.
  std::span<const Example> examples;
  std::span<const HistoryPoint> history;
  /// "PATH: cause" for each image that was left out.
  std::span<const std::string> skipped;
};

/// One page that needs no other file and runs no script. The metrics may be of no images.
std::string report_page(const Report& report, const Metrics& metrics);

/// Writes that page, and replaces `file` only once it is whole.
void write_report(const std::filesystem::path& file, const Report& report, const Metrics& metrics);

}  // namespace foveal
