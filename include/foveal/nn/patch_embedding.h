#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "foveal/nn/module.h"

namespace foveal::nn {

/// A height and a width. One number makes a square.
struct Extent {
  Extent(Index side = 0) : height(side), width(side) {}
  Extent(Index rows, Index columns) : height(rows), width(columns) {}

  bool operator==(const Extent&) const = default;

  Index height;
  Index width;
};

/// Which tokens have a learned position.
enum class Positions { all, all_but_registers, patches };

/// How positions are fitted to another grid of patches: PyTorch's two kinds of bicubic interpolation.
enum class Resampling { bicubic, antialiased_bicubic };

struct PatchOptions {
  bool bias = true;
  bool class_token = true;
  bool distillation_token = false;
  Index registers = 0;
  Positions positions = Positions::all;
  Resampling resampling = Resampling::bicubic;
  /// The widths of 3×3 convolutions, each with BatchNorm and ReLU, that the pixels go through before they are
  /// cut into patches (Xiao et al., 2021). With them a model learns from scratch in far fewer epochs.
  ///
  /// From the last to the first, each that is wider than its input has a stride of 2, for as long as that
  /// leaves a patch a whole number of pixels. The number of tokens therefore stays the same.
  std::vector<Index> stem;

  /// The number of tokens before the patches.
  Index prefix() const { return Index{class_token} + Index{distillation_token} + registers; }
};

/// Turns images into tokens: the class token, the distillation token, the registers and then the patches,
/// row by row, with their positions added.
///
/// Images of any size are accepted. The positions are resampled to fit, and pixels beyond the last whole
/// patch are left out.
///
/// Parameters: `proj.weight` [dim, channels, patch, patch], `proj.bias`, `cls_token`, `dist_token`,
/// `reg_token` and `pos_embed`. The last four are [1, tokens, dim]. A stem adds `stem.N.conv` and
/// `stem.N.bn`, and `proj` then takes the patches of its last map.
class PatchEmbedding : public Module {
 public:
  /// Registers a parameter with another module.
  using Owner = std::function<void(const std::string& name, const Parameter& parameter)>;

  /// The learned tokens and positions start normal with deviation `embed_std`. They are listed under
  /// `owner` if there is one, which lets a model keep timm's names for them.
  PatchEmbedding(Extent image_size, Index patch_size, Index dim, Index channels = 3, float dropout = 0,
                 float embed_std = 0.02F, const PatchOptions& options = {}, const Owner& owner = {});

 private:
  /// Returns the shape of the weight that projects its patches.
  Shape add_stem(const std::vector<Index>& widths);
  Value forward(Value pixels) const override;
  Value project(Value pixels, Extent grid) const;
  Value patch_positions(Extent grid) const;
  Value prefix_tokens() const;

  Index patch_size_;
  std::vector<const Module*> stem_;
  Index dim_;
  Index channels_;
  float dropout_;
  Resampling resampling_;
  Extent grid_;
  /// How many of the tokens before the patches have a position.
  Index positioned_;
  Parameter weight_;
  std::optional<Parameter> bias_;
  std::vector<Parameter> prefix_;
  Parameter positions_;
};

}  // namespace foveal::nn
