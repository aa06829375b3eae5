#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/repository.h"
#include "foveal/nn/image_model.h"
#include "foveal/nn/resnet.h"
#include "foveal/preprocessing.h"

namespace foveal {

struct Origin;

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
  /// The library's files that it was opened from, for saving. Null for a model of Foveal's own.
  std::shared_ptr<const Origin> origin;
  /// Unless empty, the message for a model that does not say how pictures are prepared. `preprocessing` then
  /// gives only the shape of the input, and whatever reads pictures calls require_preprocessing() first.
  std::string missing_preprocessing;

  void require_preprocessing() const;
};

/// Checks the whole checkpoint but reads no weights: the network loads each when it needs it, and may
/// outlive the repository.
Checkpoint open_checkpoint(Repository& repository);

/// A network with random weights, from a JSON file of its constructor's arguments.
Checkpoint from_config(const std::filesystem::path& file);

/// Replaces a ResNet by one that has these gates too, and the same output. Throws for other networks.
void add_gates(Checkpoint& checkpoint, nn::Gates gates);

/// Each that is absent stays as the network has it.
struct DropRates {
  /// Throughout a ViT, and before a ResNet's classifier.
  std::optional<float> dropout;
  /// Stochastic depth, at the last block.
  std::optional<float> drop_path;
};

// Each of these two makes a new network whose parameters start from the source's, without loading them.
// Training it leaves the source as it was.

/// The same backbone under a fresh classifier, of the kind that the source's library would give it. The new
/// weights follow manual_seed(). Throws now for what could not be saved later.
Checkpoint with_new_head(const Checkpoint& source, std::vector<std::string> labels, bool sigmoid_scores,
                         const DropRates& rates = {});

/// The same network, classifier included, with other rates in training.
Checkpoint with_drop_rates(const Checkpoint& source, const DropRates& rates);

}  // namespace foveal
