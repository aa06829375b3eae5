#include "foveal/nn/transformer.h"

#include "nn/checks.h"
#include "nn/initial_values.h"

namespace foveal::nn {
namespace {

Value scaled(const LayerScale* scale, Value x) { return scale ? (*scale)(x) : x; }

}  // namespace

Mlp::Mlp(Index dim, Index hidden, float dropout, const MlpOptions& options)
    : Module(Arguments("Mlp", {{"dim", dim}, {"hidden", hidden}}).dropout(dropout)),
      dropout_(dropout),
      options_(options),
      fc1_(add<Linear>("fc1", dim, options.gated ? 2 * hidden : hidden)),
      fc2_(add<Linear>("fc2", hidden, dim)) {}

Value Mlp::forward(Value x) const {
  Value h = fc1_(x);
  const Index half = h.size(-1) / 2;
  h = options_.gated ? h.slice(-1, 0, half).apply(options_.activation) * h.slice(-1, half, 2 * half)
                     : h.apply(options_.activation);
  return dropout(fc2_(dropout(h, dropout_)), dropout_);
}

EncoderBlock::EncoderBlock(Index dim, Index heads, Index head_dim, Index mlp_dim, float dropout,
                           bool shared_norm, const BlockOptions& options)
    : Module(Arguments("EncoderBlock",
                       {{"dim", dim}, {"heads", heads}, {"head_dim", head_dim}, {"mlp_dim", mlp_dim}})
                 .dropout(dropout)),
      dim_(dim),
      drop_path_(options.drop_path),
      norm1_(add<LayerNorm>("norm1", dim, options.norm_eps)),
      attn_(add<MultiHeadAttention>("attn", dim, heads, head_dim, dropout, options.attention)),
      ls1_(options.layer_scale ? &add<LayerScale>("ls1", dim, *options.layer_scale) : nullptr),
      norm2_(shared_norm ? norm1_ : add<LayerNorm>("norm2", dim, options.norm_eps)),
      mlp_(add<Mlp>("mlp", dim, mlp_dim, dropout, options.mlp)),
      ls2_(options.layer_scale ? &add<LayerScale>("ls2", dim, *options.layer_scale) : nullptr) {}

Value EncoderBlock::forward(Value x) const {
  expect_tokens(x, dim_);
  x = x + drop_path(scaled(ls1_, attn_(norm1_(x))), drop_path_);
  return x + drop_path(scaled(ls2_, mlp_(norm2_(x))), drop_path_);
}

AttentionPool::AttentionPool(Index dim, Index heads, Index mlp_dim, float norm_eps, const MlpOptions& mlp)
    : Module(Arguments("AttentionPool", {{"dim", dim}, {"heads", heads}, {"mlp_dim", mlp_dim}})
                 .divides({"heads", heads}, {"dim", dim})),
      dim_(dim),
      heads_(heads),
      probe_(add_parameter("probe", Parameter::normal({1, 1, dim}, 1))),
      qkv_weight_(add_parameter("qkv.weight", initial_weight({3 * dim, dim}))),
      qkv_bias_(add_parameter("qkv.bias", initial_bias(qkv_weight_))),
      proj_(add<Linear>("proj", dim, dim)),
      norm_(add<LayerNorm>("norm", dim, norm_eps)),
      mlp_(add<Mlp>("mlp", dim, mlp_dim, 0.0F, mlp)) {}

Value AttentionPool::forward(Value x) const {
  expect_tokens(x, dim_);
  const auto project = [&](Value input, Index part) {
    const auto rows = [&](Value packed) { return packed.slice(0, part * dim_, (part + 1) * dim_); };
    return linear(input, rows(qkv_weight_), rows(qkv_bias_));
  };
  const Value q = project(probe_, 0).broadcast_to({x.size(0), 1, dim_});
  const Value k = project(x, 1);
  const Value v = project(x, 2);
  const Value h = proj_(attention(q, k, v, heads_).select(1, 0));
  return h + mlp_(norm_(h));
}

}  // namespace foveal::nn
