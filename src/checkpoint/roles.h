#pragma once

#include <string_view>

#include "foveal/nn/image_model.h"

namespace foveal {

/// Where a parameter sits in its network, for training that treats the parts differently.
struct ParameterRole {
  /// 0 before the first block, 1 for that block and so on, and head_depth() for all that follows the last.
  /// A layer-wise learning rate is scaled by decay ^ (head_depth() − depth).
  Index depth = 0;
  /// Part of the classifier.
  bool head = false;
  /// Part of an SE or a GCT gate, whether that was added or not.
  bool gate = false;
};

/// The number of blocks, plus one. In a network that is neither a ViT nor a ResNet, every parameter is at
/// depth 1.
Index head_depth(const nn::ImageModel& network);

/// `name` is one of network.parameters().
ParameterRole role_of(const nn::ImageModel& network, std::string_view name);

}  // namespace foveal
