#include "checkpoint/families/family.h"
#include "checkpoint/labels.h"
#include "foveal/nn/resnet.h"

namespace foveal {
namespace {

Adapted adapt_resnet(const Config& config, const StoredTensors& tensors) {
  nn::ResNetConfig resnet;
  config.update("layer_type", resnet.block,
                {{"basic", nn::ResidualKind::basic}, {"bottleneck", nn::ResidualKind::bottleneck}});
  config.update("depths", resnet.depths);
  config.update("hidden_sizes", resnet.widths);
  config.update("embedding_size", resnet.stem[0]);
  config.update("num_channels", resnet.channels);
  config.update("downsample_in_bottleneck", resnet.stride_first);
  config.update("downsample_in_first_stage", resnet.downsample_first_stage);
  update_activation(config, "hidden_act", resnet.activation);
  resnet.classes = tensors.contains("classifier.1.weight") ? transformers_class_count(config) : 0;

  const std::string prefix = prefix_if_used(tensors, "resnet.");
  const std::string block = prefix + "encoder.stages.#.layers.#.";
  const std::vector<NameRule> unit = {{"conv", {"convolution"}}, {"bn", {"normalization"}}};
  TensorNames names;
  names.add("stem.0.", prefix + "embedder.embedder.", unit);
  names.add("stages.#.#.branch.#.", block + "layer.#.", unit);
  names.add("stages.#.#.shortcut.", block + "shortcut.", unit);
  names.add("", "", {{"head", {"classifier.1"}}});
  names.ignore({"*.num_batches_tracked"});
  return {std::make_shared<nn::ResNet>(resnet), names};
}

}  // namespace

Adapter find_transformers_resnet(std::string_view model_type) {
  return model_type == "resnet" ? adapt_resnet : nullptr;
}

}  // namespace foveal
