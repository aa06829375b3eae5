#pragma once

#include <functional>
#include <vector>

#include "foveal/program.h"

namespace foveal {

/// logits = features × weightᵀ + bias.
struct LinearHead {
  /// [classes, width].
  Tensor weight;
  /// [classes].
  Tensor bias;

  Tensor logits(const Tensor& features, const Options& options) const;
};

/// Logistic regression on fixed features. It minimises
///
///     Σ loss(image) + l2 × variance × |weight|² / 2
///
/// where `variance` is the sum of the features' variances, so that `l2` does not depend on their scale. That
/// is scikit-learn's objective with C = 1 / (l2 × variance).
class Probe {
 public:
  /// Features are [images, width]. Targets are [images, classes], as the losses of nn/trainer.h take them.
  /// `poll` is called between iterations, and may throw.
  Probe(
      const Tensor& features, const Tensor& targets, bool multi_label, const Options& options,
      std::function<void()> poll = [] {});
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  /// `start`, which may be empty, only saves time.
  LinearHead solve(double l2, const LinearHead& start = {}) const;

  struct Choice {
    double l2 = 0;
    LinearHead head;
  };
  /// Weakens the penalty for as long as that lowers `held_out_loss`.
  Choice choose(const std::function<double(const LinearHead&)>& held_out_loss) const;

 private:
  /// The solver works on features that are centred and scaled, with a constant after them for the bias.
  Tensor conditioned(const Tensor& features, Index begin, Index end) const;
  std::vector<float> point_of(const LinearHead& head) const;
  LinearHead head_at(const std::vector<float>& point) const;
  void descend(std::vector<float>& point, double l2, double tolerance) const;

  Index images_;
  Index width_;
  Index classes_;
  std::vector<double> mean_;
  double scale_;
  std::function<void()> poll_;
  /// From a point [classes, width + 1] to the summed loss's gradient, and then each image's loss.
  Program evaluate_;
};

/// Rows [begin, end) of a matrix, copied.
Tensor rows_of(const Tensor& matrix, Index begin, Index end);

}  // namespace foveal
