#pragma once

#include <span>
#include <vector>

#include "train/dataset.h"

namespace foveal {

struct TargetOptions {
  /// The share of a target that is spread evenly over the classes, or over yes and no for multi-label data.
  double label_smoothing = 0;
  /// One for each class, or none. Only their ratios matter. Not for multi-label data.
  std::vector<double> class_weights;
  /// Weighs each class by the inverse of its number of training images, on top of any class_weights.
  bool balance_classes = false;
};

/// Turns labels into what nn::cross_entropy takes, or nn::binary_cross_entropy for multi-label data.
class Targets {
 public:
  Targets(const Dataset& dataset, const TargetOptions& options);

  /// What the loss of a class's images is scaled by. It averages 1 over the training images.
  double weight(Index label) const { return weights_[label]; }
  /// Adds `share` of one image's target to a row with a value for each class.
  void add(std::span<const Index> labels, double share, std::span<float> row) const;

 private:
  bool multi_label_;
  double smoothing_;
  std::vector<double> weights_;
};

}  // namespace foveal
