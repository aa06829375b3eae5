#pragma once

#include <filesystem>
#include <functional>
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
  double top1 = 0;
  double top5 = 0;
};

/// Called after each image, whether or not it failed, as a PredictionSink is.
using EvaluationProgress = std::function<void(const Input&, Index total)>;

/// The accuracy of a classifier on a folder of class folders or a table of paths and labels. Where the data
/// is split, uses the test part, or else the validation part.
Evaluation evaluate(const Model& model, const std::filesystem::path& data,
                    const EvaluationProgress& progress = {});

struct BenchmarkOptions {
  Index batch = 1;
  /// How long to measure, after warming up. A slow model takes longer, for at least three runs.
  double seconds = 3;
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
