#include "foveal/nn/resnet.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>

#include "core/check.h"
#include "foveal/nn/gates.h"
#include "nn/checks.h"
#include "nn/conv_unit.h"
#include "nn/taps.h"

namespace foveal::nn {
namespace {

bool was_added(const ResNetConfig& config, Gates gates) {
  return std::ranges::contains(config.added_gates, gates);
}

bool has_gct(const ResNetConfig& config) {
  return config.gates == Gates::gct || was_added(config, Gates::gct);
}

/// A sixteenth of the channels, to the nearest multiple of 8, as in timm.
Index se_width(Index channels) { return std::max<Index>((channels + 64) / 128 * 8, 8); }

std::vector<Convolution> branch_of(const ResNetConfig& config, Index in, Index out, Index stride) {
  if (config.block == ResidualKind::basic) {
    return {{in, out, 3, stride}, {out, out, 3, 1, 1, Function::identity}};
  }
  const Index width = element_count({out / 4 * config.base_width / 64, config.groups});
  return {{in, width, 1, config.stride_first ? stride : 1},
          {width, width, 3, config.stride_first ? 1 : stride, config.groups},
          {width, out, 1, 1, 1, Function::identity}};
}

/// activation(branch(x) + shortcut(x)).
class ResidualBlock : public Module {
 public:
  ResidualBlock(const ResNetConfig& config, Index in, Index out, Index stride, float drop_rate)
      : Module(config.block == ResidualKind::basic ? "BasicBlock" : "Bottleneck"),
        activation_(config.activation),
        drop_rate_(drop_rate) {
    for (const Convolution& convolution : branch_of(config, in, out, stride)) {
      branch_.push_back(
          &add<ConvUnit>(fmt::format("branch.{}", branch_.size()), convolution, has_gct(config)));
    }
    add_se_gates(config, out);
    if (in != out || stride != 1) add_shortcut(config, in, out, stride);
  }

 private:
  void add_se_gates(const ResNetConfig& config, Index channels) {
    const bool own = config.gates == Gates::se;
    const Index hidden = se_width(channels);
    if (own) branch_.push_back(&add<SqueezeExcitation>("se", channels, SeOptions{hidden, true}));
    if (was_added(config, Gates::se)) {
      const SeOptions identity{.hidden = hidden, .bias = true, .gain = 2, .zero_fc2 = true};
      branch_.push_back(&add<SqueezeExcitation>(own ? "se2" : "se", channels, identity));
    }
  }

  void add_shortcut(const ResNetConfig& config, Index in, Index out, Index stride) {
    if (config.average_shortcut && stride != 1) {
      shortcut_.push_back(&add<AvgPool2d>("pool", PoolOptions{.stride = stride, .ceil_mode = true}));
      stride = 1;
    }
    shortcut_.push_back(
        &add<ConvUnit>("shortcut", Convolution{in, out, 1, stride, 1, Function::identity}, has_gct(config)));
  }

  Value forward(Value x) const override {
    const Value shortcut = run(shortcut_, x);
    return tap(*this, Tapped::block, (drop_path(run(branch_, x), drop_rate_) + shortcut).apply(activation_));
  }

  Function activation_;
  float drop_rate_;
  std::vector<const Module*> branch_;
  std::vector<const Module*> shortcut_;
};

std::string checked(const ResNetConfig& c) {
  const bool basic = c.block == ResidualKind::basic;
  Index blocks = std::ssize(c.stem);
  for (const Index depth : c.depths) Arguments("ResNet", {{"each depth", depth}}).blocks(blocks += depth);
  for (const Index width : c.widths) {
    const Arguments stage("ResNet", {{"each width", width, basic ? 1 : 4}});
  }
  return Arguments("ResNet", {{"the number of stages", std::ssize(c.depths)},
                              {"the number of stem widths", std::ssize(c.stem)},
                              {"classes", c.classes, 0},
                              {"channels", c.channels},
                              {"groups", c.groups},
                              {"base_width", c.base_width}})
      .dropout(c.dropout)
      .require(c.added_gates.size() <= 2, "added_gates may name each kind of gate once")
      .require(c.widths.size() == c.depths.size(),
               fmt::format("expected {} widths, one per depth, got {}", c.depths.size(), c.widths.size()))
      .require(!basic || (c.groups == 1 && c.base_width == 64), "groups and base_width need bottlenecks");
}

}  // namespace

ResNet::ResNet(const ResNetConfig& config) : ImageModel(checked(config)), config_(config) {
  Index in = config.channels;
  const Index kernel = config.stem.size() == 1 ? 7 : 3;
  for (std::size_t i = 0; i < config.stem.size(); ++i) {
    const Convolution convolution{in, config.stem[i], kernel, i == 0 ? 2 : 1, 1, config.activation};
    backbone_.push_back(&add<ConvUnit>(fmt::format("stem.{}", i), convolution, has_gct(config)));
    in = config.stem[i];
  }
  backbone_.push_back(&add<MaxPool2d>("maxpool", PoolOptions{.kernel = 3, .stride = 2, .padding = 1}));

  const Index blocks = std::reduce(config.depths.begin(), config.depths.end());
  const float drop_step = config.drop_path / static_cast<float>(std::max<Index>(blocks - 1, 1));
  float position = 0;
  for (std::size_t stage = 0; stage < config.depths.size(); ++stage) {
    const Index out = config.widths[stage];
    for (Index block = 0; block < config.depths[stage]; ++block) {
      const Index stride = block == 0 && (stage > 0 || config.downsample_first_stage) ? 2 : 1;
      backbone_.push_back(&add<ResidualBlock>(fmt::format("stages.{}.{}", stage, block), config, in, out,
                                              stride, drop_step * position++));
      in = out;
    }
  }
  backbone_.push_back(&add<GlobalAvgPool2d>("pool"));
  if (config.classes > 0) head_ = &add<Linear>("head", in, config.classes);
}

Value ResNet::embed(Value pixels, Pool pool) const {
  check(pool != Pool::cls, "a ResNet has no class token to pool");
  return run(backbone_, pixels);
}

Value ResNet::forward(Value pixels) const {
  require_classifier();
  expect_maps(pixels, config_.channels);
  return (*head_)(dropout(run(backbone_, pixels), config_.dropout));
}

std::unique_ptr<ResNet> ResNet::with_gates(Gates gates) const {
  check(gates != Gates::gct || !has_gct(config_), "this ResNet already has GCT gates");
  check(gates != Gates::se || !was_added(config_, gates), "SE gates have already been added to this ResNet");
  ResNetConfig config = config_;
  if (gates != Gates::none) config.added_gates.push_back(gates);
  auto gated = std::make_unique<ResNet>(config);

  const auto list = gated->parameters();
  std::map<std::string, Parameter> by_name(list.begin(), list.end());
  for (const auto& [name, parameter] : parameters()) by_name.at(name).assign(parameter);
  return gated;
}

}  // namespace foveal::nn
