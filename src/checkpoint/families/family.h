#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "checkpoint/config.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/tensor_names.h"
#include "foveal/nn/image_model.h"

namespace foveal {

/// What a family makes of a checkpoint: a network, not yet loaded, and where its parameters are stored.
struct Adapted {
  std::shared_ptr<nn::ImageModel> network;
  TensorNames names;
};

/// Reads config.json. The tensors tell which optional parts, such as a classifier, were saved.
using Adapter = Adapted (*)(const Config& config, const StoredTensors& tensors);

// Each returns null for a name that it does not know.

/// By `model_type`.
Adapter find_transformers_vit(std::string_view model_type);
Adapter find_transformers_resnet(std::string_view model_type);
/// By `architecture`.
Adapter find_timm_vit(std::string_view architecture);
Adapter find_timm_resnet(std::string_view architecture);

// What adapters have in common.

/// `prefix` if any tensor's name starts with it, and otherwise nothing. Libraries put a prefix on the
/// backbone when they save it with a head.
std::string prefix_if_used(const StoredTensors& tensors, const std::string& prefix);

/// Reads an activation under any of the names that transformers and timm give it.
void update_activation(const Config& config, std::string_view key, Function& activation);

/// width × ratio, rounded down.
Index scale_width(Index width, double ratio);

/// width / heads, which must be whole.
Index head_width(Index width, Index heads);

/// Whether `name` is one of the space-separated `names`.
bool is_among(std::string_view name, std::string_view names);

/// The number that follows the first `marker` in `name`, or 0.
Index number_after(std::string_view name, std::string_view marker);

}  // namespace foveal
