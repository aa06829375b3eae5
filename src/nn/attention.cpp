#include "foveal/nn/attention.h"

#include "nn/checks.h"
#include "nn/taps.h"

namespace foveal::nn {

SelfAttention::SelfAttention(Index dim, Index key_dim, Index value_dim, Index heads)
    : Module(Arguments("SelfAttention",
                       {{"dim", dim}, {"key_dim", key_dim}, {"value_dim", value_dim}, {"heads", heads}})
                 .divides({"heads", heads}, {"key_dim", key_dim})
                 .divides({"heads", heads}, {"value_dim", value_dim})),
      dim_(dim),
      heads_(heads),
      q_(add<Linear>("q", dim, key_dim)),
      k_(add<Linear>("k", dim, key_dim)),
      v_(add<Linear>("v", dim, value_dim)) {}

Value SelfAttention::forward(Value x) const {
  expect_tokens(x, dim_);
  const Value q = q_(x);
  const Value k = k_(x);
  const Value v = v_(x);
  return attention(q, k, v, heads_);
}

MultiHeadAttention::MultiHeadAttention(Index dim, Index heads, Index head_dim, float dropout,
                                       const AttentionOptions& options)
    : Module(Arguments("MultiHeadAttention", {{"dim", dim}, {"heads", heads}, {"head_dim", head_dim}})
                 .dropout(dropout)),
      dim_(dim),
      heads_(heads),
      dropout_(dropout),
      qkv_(add<Linear>("qkv", dim, 3 * heads * head_dim, options.qkv_bias)) {
  if (heads != 1 || head_dim != dim || options.always_project) {
    proj_ = &add<Linear>("proj", heads * head_dim, dim);
  }
}

Value MultiHeadAttention::forward(Value x) const {
  expect_tokens(x, dim_);
  const Value qkv = qkv_(x);
  const Index width = qkv.size(-1) / 3;
  const Value q = qkv.slice(-1, 0, width);
  const Value k = qkv.slice(-1, width, 2 * width);
  const Value v = qkv.slice(-1, 2 * width, 3 * width);
  const Value y = tap(*this, Tapped::attention, attention(q, k, v, heads_));
  return proj_ ? dropout((*proj_)(y), dropout_) : y;
}

}  // namespace foveal::nn
