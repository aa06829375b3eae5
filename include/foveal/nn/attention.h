#pragma once

#include "foveal/nn/layers.h"

namespace foveal::nn {

/// softmax(Q Kᵀ / √(key_dim / heads)) V for each head, with no output projection:
/// [batch, tokens, dim] to [batch, tokens, value_dim]. Children: `q`, `k` and `v`.
class SelfAttention : public Module {
 public:
  SelfAttention(Index dim, Index key_dim, Index value_dim, Index heads = 1);

 private:
  Value forward(Value x) const override;

  Index dim_;
  Index heads_;
  const Linear& q_;
  const Linear& k_;
  const Linear& v_;
};

struct AttentionOptions {
  bool qkv_bias = true;
  /// Keeps `proj` for a single head as wide as the tokens, as checkpoints do.
  bool always_project = false;
};

/// Attention over [batch, tokens, dim], which keeps that shape. `qkv` projects to Q, K and V at once, in that
/// order and by head within each. `proj` leads back to dim, and is absent for one head as wide as dim.
class MultiHeadAttention : public Module {
 public:
  MultiHeadAttention(Index dim, Index heads, Index head_dim, float dropout = 0,
                     const AttentionOptions& options = {});

 private:
  Value forward(Value x) const override;

  Index dim_;
  Index heads_;
  float dropout_;
  const Linear& qkv_;
  const Linear* proj_ = nullptr;
};

}  // namespace foveal::nn
