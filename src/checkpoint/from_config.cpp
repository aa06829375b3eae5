#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "checkpoint/labels.h"
#include "foveal/nn/vision_transformer.h"

namespace foveal {
namespace {

std::shared_ptr<nn::ImageModel> build_vit(const Config& config) {
  nn::VitConfig vit{.image_size = config.get<nn::Extent>("image_size"),
                    .patch_size = config.get<Index>("patch_size"),
                    .dim = config.get<Index>("dim"),
                    .depth = config.get<Index>("depth"),
                    .heads = config.get<Index>("heads"),
                    .head_dim = config.get<Index>("head_dim"),
                    .mlp_dim = config.get<Index>("mlp_dim"),
                    .classes = config.get<Index>("classes")};
  config.update("channels", vit.channels);
  config.update("dropout", vit.dropout);
  config.update("shared_norm", vit.shared_norm);
  config.update("embed_std", vit.embed_std);
  return std::make_shared<nn::VisionTransformer>(vit);
}

std::shared_ptr<nn::ImageModel> build_resnet(const Config& config) {
  nn::ResNetConfig resnet;
  config.update("block", resnet.block,
                {{"basic", nn::ResidualKind::basic}, {"bottleneck", nn::ResidualKind::bottleneck}});
  config.update("depths", resnet.depths);
  config.update("widths", resnet.widths);
  if (config.has_integer("stem")) {
    config.update("stem", resnet.stem[0]);
  } else {
    config.update("stem", resnet.stem);
  }
  config.update("gates", resnet.gates,
                {{"none", nn::Gates::none}, {"se", nn::Gates::se}, {"gct", nn::Gates::gct}});
  config.update("classes", resnet.classes);
  config.update("channels", resnet.channels);
  config.update("groups", resnet.groups);
  config.update("base_width", resnet.base_width);
  config.update("average_shortcut", resnet.average_shortcut);
  return std::make_shared<nn::ResNet>(resnet);
}

Checkpoint build(const Config& config) {
  const auto model = config.get<std::string>("model");
  check(model == "vit" || model == "resnet", R"(expected "model" to be "vit" or "resnet", got "{}")", model);
  const auto network = model == "vit" ? build_vit(config) : build_resnet(config);
  const auto size = config.get<nn::Extent>("image_size", 224);
  check(size.height > 0 && size.width > 0, R"(expected "image_size" to be positive, got {}x{})", size.height,
        size.width);
  config.refuse_other_keys();

  const std::vector<float> half(network->channels(), 0.5F);
  return {.network = network,
          .preprocessing = {.size = {size.height, size.width}, .mean = half, .deviation = half},
          .labels = numbered_labels(network->classes()),
          .sigmoid_scores = network->classes() == 1,
          .family = "foveal " + model};
}

}  // namespace

Checkpoint from_config(const std::filesystem::path& file) {
  return naming(file.string(), [&] { return build(Config::read(file)); });
}

}  // namespace foveal
