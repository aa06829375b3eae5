#pragma once

#include <optional>

#include "foveal/nn/attention.h"
#include "foveal/nn/layers.h"

namespace foveal::nn {

struct MlpOptions {
  Function activation = Function::gelu;
  /// `fc1` is twice as wide, and its activated first half multiplies its second. With silu this is SwiGLU.
  bool gated = false;
};

/// fc2(gelu(fc1(x))) over the last axis. In training, dropout follows the activation and `fc2`.
class Mlp : public Module {
 public:
  Mlp(Index dim, Index hidden, float dropout = 0, const MlpOptions& options = {});

 private:
  Value forward(Value x) const override;

  float dropout_;
  MlpOptions options_;
  const Linear& fc1_;
  const Linear& fc2_;
};

struct BlockOptions {
  float norm_eps = 1e-5F;
  AttentionOptions attention;
  MlpOptions mlp;
  /// Ends the branches with LayerScales, `ls1` and `ls2`, that start at this value.
  std::optional<float> layer_scale;
  /// Stochastic depth: the share of samples that skip each branch in training.
  float drop_path = 0;
};

/// x += attn(norm1(x)); x += mlp(norm2(x)). With `shared_norm` there is no `norm2`, and `norm1` serves both.
class EncoderBlock : public Module {
 public:
  EncoderBlock(Index dim, Index heads, Index head_dim, Index mlp_dim, float dropout = 0,
               bool shared_norm = false, const BlockOptions& options = {});

 private:
  Value forward(Value x) const override;

  Index dim_;
  float drop_path_;
  const LayerNorm& norm1_;
  const MultiHeadAttention& attn_;
  const LayerScale* ls1_;
  const LayerNorm& norm2_;
  const Mlp& mlp_;
  const LayerScale* ls2_;
};

/// SigLIP's pooling, from [batch, tokens, dim] to [batch, dim]: a learned `probe` attends to the tokens,
/// h = proj(attention(probe, x)), and the result is h + mlp(norm(h)). `qkv` packs the three projections.
class AttentionPool : public Module {
 public:
  AttentionPool(Index dim, Index heads, Index mlp_dim, float norm_eps = 1e-5F, const MlpOptions& mlp = {});

 private:
  Value forward(Value x) const override;

  Index dim_;
  Index heads_;
  Parameter probe_;
  Parameter qkv_weight_;
  Parameter qkv_bias_;
  const Linear& proj_;
  const LayerNorm& norm_;
  const Mlp& mlp_;
};

}  // namespace foveal::nn
