#pragma once

#include <optional>
#include <vector>

#include "foveal/nn/image_model.h"
#include "foveal/nn/patch_embedding.h"
#include "foveal/nn/transformer.h"

namespace foveal::nn {

/// How the last block's tokens become one vector. All but the two that say otherwise read them after `norm`.
enum class Readout {
  cls,           ///< The class token.
  distilled,     ///< The mean of the class and distillation tokens. A classifier gives each its own head.
  mean,          ///< The mean of the patches.
  cls_and_mean,  ///< The class token and the mean of the patches, side by side.
  attention,     ///< An AttentionPool, `attn_pool`, over the patches.
  raw_mean,      ///< The mean of the patches, without `norm`.
  norm_of_mean,  ///< `norm` of raw_mean.
};

struct VitConfig {
  /// The size that the positions are learned for. Other sizes run too.
  Extent image_size;
  Index patch_size = 0;
  Index dim = 0;
  Index depth = 0;
  Index heads = 0;
  Index head_dim = 0;
  Index mlp_dim = 0;
  /// 0 leaves out the classifier.
  Index classes = 0;
  Index channels = 3;
  float dropout = 0;
  bool shared_norm = false;
  float embed_std = 0.02F;

  // The rest is what checkpoint families vary.
  PatchOptions patches;
  /// Its norm_eps holds for every norm of the model. Its drop_path is the last block's, and rises to it from
  /// 0.
  BlockOptions block;
  /// Adds `norm_pre` before the first block.
  bool pre_norm = false;
  Readout embedding = Readout::cls;
  /// What the classifier reads, if not the same as the embedding.
  std::optional<Readout> classifier;
  /// Unless 0, the embedding goes through `projection`, which has this width and no bias.
  Index projection_dim = 0;
};

/// The Vision Transformer (Dosovitskiy et al., 2021), with timm's parameter names.
class VisionTransformer : public ImageModel {
 public:
  explicit VisionTransformer(const VitConfig& config);

  const VitConfig& config() const { return config_; }
  Index channels() const override { return config_.channels; }
  Index classes() const override { return config_.classes; }
  Value embed(Value pixels, Pool pool) const override;
  Value features(Value pixels) const override;

 private:
  Value forward(Value pixels) const override;
  Value encode(Value pixels) const;
  Value read(Value tokens, Readout readout) const;

  VitConfig config_;
  const PatchEmbedding* patch_embed_ = nullptr;
  const LayerNorm* norm_pre_ = nullptr;
  std::vector<const EncoderBlock*> blocks_;
  const LayerNorm* norm_ = nullptr;
  const AttentionPool* attn_pool_ = nullptr;
  const Linear* projection_ = nullptr;
  const Linear* head_ = nullptr;
  const Linear* head_dist_ = nullptr;
};

}  // namespace foveal::nn
