#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "foveal/model.h"

namespace foveal {

struct Evaluation {
  /// The part of the data that was used: "test", "validation", "train" or "all".
  std::string split;
  /// The number of classes in that part.
  Index classes = 0;
  /// The images that were classified. Those that failed count in neither fraction.
  Index images = 0;
  Index failed = 0;
  /// The fraction of images with a label among the best class, or the best five.
  double top1 = 0;
  double top5 = 0;
  /// The mean cross-entropy, which is binary for a multi-label model.
  double loss = 0;
  /// The mean over the classes that are labelled or predicted.
  double macro_f1 = 0;

  /// A multi-label model predicts each class whose probability is above a half.
  struct MultiLabel {
    double mean_average_precision = 0;
    double micro_f1 = 0;
    /// The fraction of images whose predictions are all right, with none missing.
    double exact_match = 0;
  };
  std::optional<MultiLabel> multi_label;
};

/// Called after each image, whether or not it failed, as a PredictionSink is.
using EvaluationProgress = std::function<void(const Input&, Index total)>;

/// The accuracy of a classifier on a folder of class folders, a table of paths and labels, or IDX files.
/// Where the data is split, uses the test part, or else the validation part. If `report` names a file, also
/// writes an HTML page there, with each class's results and the worst mistakes.
Evaluation evaluate(const Model& model, const std::filesystem::path& data,
                    const EvaluationProgress& progress = {}, const std::filesystem::path& report = {});

struct BenchmarkOptions {
  Index batch = 1;
  /// How long to measure, after warming up. A slow model takes longer, for at least three runs.
  double seconds = 3;
  /// Times a whole AdamW step instead, with clipping, on a copy of the model. One without a classifier gets
  /// one.
  bool train = false;
};

/// Times are those of a whole batch, divided by its size.
struct Benchmark {
  /// The median.
  double ms_per_image = 0;
  double fastest_ms_per_image = 0;
  Index runs = 0;
};

/// Times warm runs from a float tensor in memory to the model's output.
Benchmark benchmark(const Model& model, const BenchmarkOptions& options = {});

}  // namespace foveal
