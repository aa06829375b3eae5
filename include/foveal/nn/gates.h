#pragma once

#include <string_view>

#include "foveal/nn/layers.h"

namespace foveal::nn {

struct SeOptions {
  /// The width between `fc1` and `fc2`.
  Index hidden = 0;
  bool bias = false;
  float gain = 1;
  /// Starts `fc2` at zero. With a gain of 2, the new gate is then exactly the identity.
  bool zero_fc2 = false;
};

/// Squeeze-and-Excitation (Hu et al., 2018): y = x · gain · sigmoid(fc2(relu(fc1(z)))), where z is the mean
/// of x over height and width.
class SqueezeExcitation : public Module {
 public:
  /// The hidden width is channels / reduction, rounded down, and at least 1.
  explicit SqueezeExcitation(Index channels, Index reduction = 16, bool bias = false, float gain = 1);
  SqueezeExcitation(Index channels, const SeOptions& options);

 private:
  Value forward(Value x) const override;

  Index channels_;
  float gain_;
  const Linear& fc1_;
  const Linear& fc2_;
};

/// Gated Channel Transformation (Yang et al., 2020): y = x · (1 + tanh(γ · s / n + β)), where
///
///     mode "l2":  s = α · √(Σ x² + ε)    n = √(mean s² + ε)
///     mode "l1":  s = α · Σ |x|          n = mean |s| + ε
///
/// Sums are over height and width, and means over channels. `after_relu` promises that x ≥ 0, so that "l1"
/// sums x itself. `alpha`, `gamma` and `beta` are [1, channels, 1, 1], and start as the identity.
class GatedChannelTransform : public Module {
 public:
  explicit GatedChannelTransform(Index channels, float eps = 1e-5F, std::string_view mode = "l2",
                                 bool after_relu = false);

 private:
  Value forward(Value x) const override;
  /// s / n.
  Value normalized_embedding(Value x) const;

  float eps_;
  bool l2_;
  bool after_relu_;
  Parameter alpha_;
  Parameter gamma_;
  Parameter beta_;
};

}  // namespace foveal::nn
