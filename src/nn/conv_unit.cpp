#include "nn/conv_unit.h"

#include "foveal/nn/gates.h"
#include "foveal/nn/layers.h"

namespace foveal::nn {

Value run(const std::vector<const Module*>& layers, Value x) {
  for (const Module* layer : layers) x = (*layer)(x);
  return x;
}

ConvUnit::ConvUnit(const Convolution& convolution, bool gated)
    : Module("ConvUnit"), activation_(convolution.activation) {
  const Convolution& c = convolution;
  if (gated) layers_.push_back(&add<GatedChannelTransform>("gate", c.in));
  const ConvOptions options{.stride = c.stride, .padding = c.kernel / 2, .groups = c.groups};
  layers_.push_back(&add<Conv2d>("conv", c.in, c.out, c.kernel, options, false));
  layers_.push_back(&add<BatchNorm2d>("bn", c.out));
}

Value ConvUnit::forward(Value x) const {
  x = run(layers_, x);
  return activation_ == Function::identity ? x : x.apply(activation_);
}

}  // namespace foveal::nn
