#include "foveal/nn/patch_embedding.h"

#include <ranges>
#include <utility>

#include "core/check.h"
#include "nn/checks.h"
#include "nn/conv_unit.h"
#include "nn/initial_values.h"
#include "nn/resampling.h"

namespace foveal::nn {
namespace {

Index positioned_tokens(const PatchOptions& options) {
  if (options.positions == Positions::patches) return 0;
  return options.prefix() - (options.positions == Positions::all ? 0 : options.registers);
}

}  // namespace

PatchEmbedding::PatchEmbedding(Extent image_size, Index patch_size, Index dim, Index channels, float dropout,
                               float embed_std, const PatchOptions& options, const Owner& owner)
    : Module(Arguments("PatchEmbedding", {{"patch_size", patch_size},
                                          {"image_size", image_size.height, patch_size},
                                          {"image_size", image_size.width, patch_size},
                                          {"dim", dim},
                                          {"channels", channels},
                                          {"registers", options.registers, 0}})
                 .dropout(dropout)
                 .magnitude("embed_std", embed_std)
                 .blocks(std::ssize(options.stem))),
      patch_size_(patch_size),
      dim_(dim),
      channels_(channels),
      dropout_(dropout),
      resampling_(options.resampling),
      grid_(image_size.height / patch_size, image_size.width / patch_size),
      positioned_(positioned_tokens(options)),
      weight_(add_parameter("proj.weight", initial_weight(add_stem(options.stem)))),
      positions_(Parameter::normal({1, positioned_ + grid_.height * grid_.width, dim}, embed_std)) {
  const auto list = [&](const std::string& name, const Parameter& parameter) {
    if (owner) return owner(name, parameter);
    add_parameter(name, parameter);
  };
  const auto add_tokens = [&](const std::string& name, Index count) {
    if (count > 0) list(name, prefix_.emplace_back(Parameter::normal({1, count, dim}, embed_std)));
  };
  if (options.bias) bias_ = add_parameter("proj.bias", initial_bias(weight_));
  add_tokens("cls_token", Index{options.class_token});
  add_tokens("dist_token", Index{options.distillation_token});
  add_tokens("reg_token", options.registers);
  list("pos_embed", positions_);
}

Shape PatchEmbedding::add_stem(const std::vector<Index>& widths) {
  std::vector<Convolution> convolutions;
  Index channels = channels_;
  for (const Index width : widths) {
    const Arguments unit("PatchEmbedding", {{"each width of the stem", width}});
    convolutions.push_back({std::exchange(channels, width), width, 3});
  }
  Index side = patch_size_;
  for (Convolution& convolution : convolutions | std::views::reverse) {
    if (convolution.out > convolution.in && side % 2 == 0) convolution.stride = 2;
    side /= convolution.stride;
  }
  for (const Convolution& convolution : convolutions)
    stem_.push_back(&add<ConvUnit>(fmt::format("stem.{}", stem_.size()), convolution, false));
  return {dim_, channels, side, side};
}

Value PatchEmbedding::forward(Value pixels) const {
  expect_maps(pixels, channels_);
  const Extent grid(pixels.size(2) / patch_size_, pixels.size(3) / patch_size_);
  check(grid.height > 0 && grid.width > 0, "expected images of at least {0}x{0}, one patch, got {1}x{2}",
        patch_size_, pixels.size(2), pixels.size(3));
  const Value patches = project(pixels, grid) + patch_positions(grid);
  if (prefix_.empty()) return dropout(patches, dropout_);
  const Value prefix = prefix_tokens();
  return dropout(concat({prefix.broadcast_to({pixels.size(0), prefix.size(1), dim_}), patches}, 1), dropout_);
}

Value PatchEmbedding::project(Value pixels, Extent grid) const {
  const Index batch = pixels.size(0);
  const Value map =
      run(stem_, pixels.slice(2, 0, grid.height * patch_size_).slice(3, 0, grid.width * patch_size_));
  const Index side = weight_.shape()[2];
  const Value patches = map.reshape({batch, map.size(1), grid.height, side, grid.width, side})
                            .permute({0, 2, 4, 1, 3, 5})
                            .reshape({batch, grid.height * grid.width, -1});
  return linear(patches, Value(weight_).reshape({dim_, -1}), bias_);
}

Value PatchEmbedding::patch_positions(Extent grid) const {
  const Value learned = Value(positions_).slice(1, positioned_, positions_.shape()[1]);
  if (grid == grid_) return learned;
  return resample_grid(learned.reshape({grid_.height, grid_.width, dim_}), grid, resampling_)
      .reshape({1, -1, dim_});
}

Value PatchEmbedding::prefix_tokens() const {
  std::vector<Value> parts;
  Index begin = 0;
  for (const Value tokens : prefix_) {
    const Index end = begin + tokens.size(1);
    parts.push_back(end <= positioned_ ? tokens + Value(positions_).slice(1, begin, end) : tokens);
    begin = end;
  }
  return concat(parts, 1);
}

}  // namespace foveal::nn
