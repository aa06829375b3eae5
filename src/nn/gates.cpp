#include "foveal/nn/gates.h"

#include <algorithm>

#include "core/check.h"
#include "nn/checks.h"
#include "nn/taps.h"

namespace foveal::nn {
namespace {

Index reduced_width(Index channels, Index reduction) {
  const Arguments checked("SqueezeExcitation", {{"reduction", reduction}});
  return std::max<Index>(channels / reduction, 1);
}

}  // namespace

SqueezeExcitation::SqueezeExcitation(Index channels, Index reduction, bool bias, float gain)
    : SqueezeExcitation(channels,
                        {.hidden = reduced_width(channels, reduction), .bias = bias, .gain = gain}) {}

SqueezeExcitation::SqueezeExcitation(Index channels, const SeOptions& options)
    : Module(Arguments("SqueezeExcitation", {{"channels", channels}, {"hidden", options.hidden}})
                 .magnitude("gain", options.gain)),
      channels_(channels),
      gain_(options.gain),
      fc1_(add<Linear>("fc1", channels, options.hidden, options.bias)),
      fc2_(add<Linear>("fc2", options.hidden, channels, options.bias)) {
  if (!options.zero_fc2) return;
  for (auto& [name, parameter] : fc2_.parameters()) parameter.assign(Parameter::filled(parameter.shape(), 0));
}

Value SqueezeExcitation::forward(Value x) const {
  expect_maps(x, channels_);
  Value gate = fc2_(fc1_(x.mean({2, 3})).relu()).sigmoid();
  if (gain_ != 1) gate = gate * gain_;
  return x * tap(*this, Tapped::gate, gate.reshape({-1, channels_, 1, 1}));
}

GatedChannelTransform::GatedChannelTransform(Index channels, float eps, std::string_view mode,
                                             bool after_relu)
    : Module(Arguments("GatedChannelTransform", {{"channels", channels}})
                 .magnitude("eps", eps)
                 .require(mode == "l2" || mode == "l1",
                          fmt::format(R"(expected mode "l2" or "l1", got "{}")", mode))),
      eps_(eps),
      l2_(mode == "l2"),
      after_relu_(after_relu),
      alpha_(add_parameter("alpha", Parameter::filled({1, channels, 1, 1}, 1))),
      gamma_(add_parameter("gamma", Parameter::filled({1, channels, 1, 1}, 0))),
      beta_(add_parameter("beta", Parameter::filled({1, channels, 1, 1}, 0))) {}

Value GatedChannelTransform::forward(Value x) const {
  expect_maps(x, alpha_.shape()[1]);
  return x * tap(*this, Tapped::gate, 1 + (gamma_ * normalized_embedding(x) + beta_).tanh());
}

Value GatedChannelTransform::normalized_embedding(Value x) const {
  if (l2_) {
    const Value s = alpha_ * (x.square().sum({2, 3}, true) + eps_).sqrt();
    return s / (s.square().mean({1}, true) + eps_).sqrt();
  }
  const Value s = alpha_ * (after_relu_ ? x : x.abs()).sum({2, 3}, true);
  return s / (s.abs().mean({1}, true) + eps_);
}

}  // namespace foveal::nn
