#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "checkpoint/repository.h"
#include "foveal/nn/image_model.h"
#include "foveal/nn/resnet.h"
#include "foveal/preprocessing.h"

namespace foveal {

/// A network, and what it takes to feed it pictures and to name its results.
struct Checkpoint {
  std::shared_ptr<nn::ImageModel> network;
  Preprocessing preprocessing;
  /// One per class. Names may repeat.
  std::vector<std::string> labels;
  /// Each class is scored on its own by a sigmoid, instead of all together by a softmax.
  bool sigmoid_scores = false;
  /// Such as "transformers dinov2" or "timm resnet50".
  std::string family;
};

/// Checks the whole checkpoint but reads no weights: the network loads each when it needs it, and may
/// outlive the repository.
Checkpoint open_checkpoint(Repository& repository);

/// A network with random weights, from a JSON file of its constructor's arguments.
Checkpoint from_config(const std::filesystem::path& file);

/// Replaces a ResNet by one that has these gates too, and the same output. Throws for other networks.
void add_gates(Checkpoint& checkpoint, nn::Gates gates);

}  // namespace foveal
