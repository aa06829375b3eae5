#pragma once

#include <memory>
#include <vector>

#include "foveal/nn/image_model.h"
#include "foveal/nn/layers.h"

namespace foveal::nn {

enum class ResidualKind {
  basic,       ///< 3×3, 3×3
  bottleneck,  ///< 1×1 to a quarter of the width, 3×3, 1×1
};

enum class Gates {
  none,
  se,   ///< Squeeze-and-Excitation, as timm sizes it, at the end of each residual branch.
  gct,  ///< Gated Channel Transformation before every convolution.
};

/// The defaults make ResNet-50.
struct ResNetConfig {
  ResidualKind block = ResidualKind::bottleneck;
  /// Each stage's number of blocks, and the width of their outputs.
  std::vector<Index> depths = {3, 4, 6, 3};
  std::vector<Index> widths = {256, 512, 1024, 2048};
  /// One width makes a 7×7 convolution. Several make as many 3×3 convolutions.
  std::vector<Index> stem = {64};
  Gates gates = Gates::none;
  /// 0 leaves out the classifier.
  Index classes = 1000;
  Index channels = 3;
  /// Of the pooled features, before the classifier.
  float dropout = 0;
  /// Stochastic depth: the share of samples that skip the last block in training. It rises to that from 0.
  float drop_path = 0;

  // The rest is what checkpoint families vary.
  /// ResNeXt: a bottleneck's 3×3 has this many groups, each base_width / 64 times the usual width.
  Index groups = 1;
  Index base_width = 64;
  /// ResNet-D: a shortcut averages 2×2 pixels instead of striding.
  bool average_shortcut = false;
  /// A bottleneck strides in its first 1×1, as in the paper, instead of in its 3×3.
  bool stride_first = false;
  bool downsample_first_stage = false;
  /// After the stem and after each addition. Inside a branch it is always ReLU.
  Function activation = Function::relu;
  /// Gates besides `gates`, which start as the identity.
  std::vector<Gates> added_gates;
};

/// The residual network (He et al., 2016) and its D, ResNeXt, SE and GCT variants.
///
/// Each convolution is a unit of `gate` (with GCT), `conv` and `bn`. The units are `stem.N`,
/// `stages.S.B.branch.N` and `stages.S.B.shortcut`. The other parameters are `stages.S.B.se` and `head`.
class ResNet : public ImageModel {
 public:
  explicit ResNet(const ResNetConfig& config);

  const ResNetConfig& config() const { return config_; }
  Index channels() const override { return config_.channels; }
  Index classes() const override { return config_.classes; }
  Value embed(Value pixels, Pool pool) const override;

  /// This network plus gates that leave its output unchanged. The weights are shared, not copied.
  std::unique_ptr<ResNet> with_gates(Gates gates) const;

 private:
  Value forward(Value pixels) const override;

  ResNetConfig config_;
  /// From the pixels to the pooled features.
  std::vector<const Module*> backbone_;
  const Linear* head_ = nullptr;
};

}  // namespace foveal::nn
