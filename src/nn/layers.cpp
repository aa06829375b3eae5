#include "foveal/nn/layers.h"

#include "core/check.h"
#include "nn/checks.h"
#include "nn/initial_values.h"
#include "nn/taps.h"

namespace foveal::nn {
namespace {

std::string checked_pool(std::string_view kind, const PoolOptions& options) {
  return Arguments(kind,
                   {{"kernel", options.kernel}, {"stride", options.stride}, {"padding", options.padding, 0}})
      .require(options.padding <= options.kernel / 2,
               fmt::format("expected padding to be at most half of kernel = {}, got {}", options.kernel,
                           options.padding));
}

}  // namespace

Linear::Linear(Index in, Index out, bool bias)
    : Module(Arguments("Linear", {{"in", in}, {"out", out}})),
      weight_(add_parameter("weight", initial_weight({out, in}))) {
  if (bias) bias_ = add_parameter("bias", initial_bias(weight_));
}

Value Linear::forward(Value x) const {
  expect_width(x, weight_.shape()[1]);
  return linear(x, weight_, bias_);
}

LayerNorm::LayerNorm(Index dim, float eps)
    : Module(Arguments("LayerNorm", {{"dim", dim}}).magnitude("eps", eps)),
      eps_(eps),
      weight_(add_parameter("weight", Parameter::filled({dim}, 1))),
      bias_(add_parameter("bias", Parameter::filled({dim}, 0))) {}

Value LayerNorm::forward(Value x) const {
  expect_width(x, weight_.shape()[0]);
  return layer_norm(x, weight_, bias_, eps_);
}

LayerScale::LayerScale(Index dim, float initial_value)
    : Module(Arguments("LayerScale", {{"dim", dim}})),
      gamma_(add_parameter("gamma", Parameter::filled({dim}, initial_value))) {}

Value LayerScale::forward(Value x) const {
  expect_width(x, gamma_.shape()[0]);
  return x * gamma_;
}

Conv2d::Conv2d(Index in, Index out, Index kernel, const ConvOptions& options, bool bias)
    : Module(Arguments("Conv2d", {{"in", in},
                                  {"out", out},
                                  {"kernel", kernel},
                                  {"stride", options.stride},
                                  {"padding", options.padding, 0},
                                  {"groups", options.groups}})
                 .divides({"groups", options.groups}, {"in", in})
                 .divides({"groups", options.groups}, {"out", out})),
      options_(options),
      weight_(add_parameter("weight", initial_weight({out, in / options.groups, kernel, kernel}))) {
  if (bias) bias_ = add_parameter("bias", initial_bias(weight_));
}

Value Conv2d::forward(Value x) const {
  expect_maps(x, weight_.shape()[1] * options_.groups);
  return conv2d(x, weight_, bias_, options_);
}

BatchNorm2d::BatchNorm2d(Index channels, float eps)
    : Module(Arguments("BatchNorm2d", {{"channels", channels}}).magnitude("eps", eps)),
      eps_(eps),
      weight_(add_parameter("weight", Parameter::filled({channels}, 1))),
      bias_(add_parameter("bias", Parameter::filled({channels}, 0))),
      mean_(add_statistic("running_mean", Parameter::filled({channels}, 0))),
      variance_(add_statistic("running_var", Parameter::filled({channels}, 1))) {}

Value BatchNorm2d::forward(Value x) const {
  expect_maps(x, weight_.shape()[0]);
  return batch_norm(x, weight_, bias_, mean_, variance_, eps_);
}

MaxPool2d::MaxPool2d(const PoolOptions& options)
    : Module(checked_pool("MaxPool2d", options)), options_(options) {}

Value MaxPool2d::forward(Value x) const {
  expect_maps(x);
  return max_pool2d(x, options_);
}

AvgPool2d::AvgPool2d(const PoolOptions& options)
    : Module(checked_pool("AvgPool2d", options)), options_(options) {}

Value AvgPool2d::forward(Value x) const {
  expect_maps(x);
  return avg_pool2d(x, options_);
}

GlobalAvgPool2d::GlobalAvgPool2d() : Module("GlobalAvgPool2d") {}

Value GlobalAvgPool2d::forward(Value x) const {
  expect_maps(x);
  return tap(*this, Tapped::feature_map, x).mean({2, 3});
}

}  // namespace foveal::nn
