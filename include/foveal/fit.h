#pragma once

#include <filesystem>
#include <optional>

#include "foveal/train.h"

// Training a module of your own on tensors in memory, and keeping its weights.

namespace foveal {

struct LabelledTensors {
  /// [samples, ...], exactly as the module takes them.
  Tensor inputs;
  /// Each sample's class, as [samples], or a 0 or 1 for each class, as [samples, classes]. The data is
  /// multi-label if some sample has other than one class.
  Tensor labels;
};

/// Trains every weight of a module that gives logits [batch, classes]. The loop and the defaults are those of
/// train() with a config, but nothing is written to disk. Options that choose a model or change its pictures
/// are refused, apart from mixup and CutMix.
///
/// Without `validation`, a share of `data` is held out. However the run ends, the module is left with the
/// weights of its best epoch, if there is one.
TrainResult fit(nn::Module& module, const LabelledTensors& data, const TrainOptions& options = {},
                const TrainHooks& hooks = {}, const std::optional<LabelledTensors>& validation = {});

/// Writes state_dict() as a safetensors file, which takes its name only once it is complete.
void save_weights(const nn::Module& module, const std::filesystem::path& file);

/// As load_state_dict(), from such a file.
void load_weights(nn::Module& module, const std::filesystem::path& file);

}  // namespace foveal
