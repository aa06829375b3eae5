#include "checkpoint/checkpoint.h"

#include <algorithm>
#include <optional>

#include "checkpoint/families/family.h"
#include "checkpoint/families/timm.h"
#include "checkpoint/labels.h"
#include "checkpoint/preprocessing.h"
#include "checkpoint/weights.h"

namespace foveal {
namespace {

/// One of a model's JSON files.
struct ConfigFile {
  std::string name;
  Config config;
};

std::optional<ConfigFile> find_config(Repository& repository, std::string_view file) {
  const auto path = repository.find(file);
  if (!path) return std::nullopt;
  const std::string name = name_of(repository, file);
  return ConfigFile{name, naming(name, [&] { return Config::read(*path); })};
}

struct Family {
  bool timm;
  /// timm's architecture, or transformers' model type.
  std::string name;
  Adapter adapt;
};

Family identify(const Config& config) {
  const bool timm = config.has("architecture");
  check(timm || config.has("model_type"),
        R"(has neither transformers' "model_type" nor timm's "architecture", so the model is unknown)");
  const auto name = config.get<std::string>(timm ? "architecture" : "model_type");
  Adapter adapt = timm ? find_timm_vit(name) : find_transformers_vit(name);
  if (adapt == nullptr) adapt = timm ? find_timm_resnet(name) : find_transformers_resnet(name);
  check(adapt != nullptr, R"(the {} "{}" is not supported. Foveal opens {})",
        timm ? "timm architecture" : "model type", name,
        timm ? "timm's plain, CLIP and DINOv2 ViTs, DeiT, and ResNets with or without SE gates"
             : "vit, deit, dinov2, dinov2_with_registers, clip, siglip and resnet");
  return {timm, name, adapt};
}

Preprocessing transformers_preprocessing(Repository& repository, const std::string& model_type) {
  const auto combined = find_config(repository, "processor_config.json");
  if (combined && combined->config.has("image_processor")) {
    return naming(combined->name, [&] {
      return read_transformers_preprocessing(combined->config.section("image_processor").json(), model_type);
    });
  }
  const auto file = find_config(repository, "preprocessor_config.json");
  check(file.has_value(),
        "{}: has no preprocessor_config.json to say how pictures are prepared. Save the model's image "
        "processor beside it, with save_pretrained",
        repository.name());
  return naming(file->name, [&] { return read_transformers_preprocessing(file->config.json(), model_type); });
}

Preprocessing read_preprocessing(Repository& repository, const ConfigFile& file, const Family& family) {
  if (!family.timm) return transformers_preprocessing(repository, family.name);
  return naming(file.name,
                [&] { return read_timm_preprocessing(TimmConfig(file.config).pretrained.json()); });
}

/// A processor may give one mean and deviation for all channels.
void match_channels(Preprocessing& preprocessing, Index channels) {
  for (std::vector<float>* values : {&preprocessing.mean, &preprocessing.deviation}) {
    const bool uniform =
        !values->empty() && std::ranges::count(*values, values->front()) == std::ssize(*values);
    check(uniform || std::ssize(*values) == channels,
          "the network takes {} channels, but its preprocessing has means and deviations for {}", channels,
          values->size());
    values->resize(channels, float{values->front()});
  }
}

}  // namespace

Checkpoint open_checkpoint(Repository& repository) {
  const auto file = find_config(repository, "config.json");
  check(file.has_value(), "{}: has no config.json, so it is not a transformers or timm model",
        repository.name());
  const Config& config = file->config;
  // The small files come first, so that a model that cannot be used is refused before a long download.
  const Family family = naming(file->name, [&] { return identify(config); });
  Checkpoint checkpoint{.preprocessing = read_preprocessing(repository, *file, family),
                        .family = (family.timm ? "timm " : "transformers ") + family.name};

  const StoredTensors tensors = open_weights(repository);
  const Adapted adapted = naming(file->name, [&] { return family.adapt(config, tensors); });
  checkpoint.network = adapted.network;
  naming(repository.name(), [&] {
    adapted.names.attach(*adapted.network, tensors);
    match_channels(checkpoint.preprocessing, adapted.network->channels());
  });

  naming(file->name, [&] {
    const Index classes = adapted.network->classes();
    checkpoint.labels = family.timm ? timm_labels(config, classes) : transformers_labels(config, classes);
    checkpoint.sigmoid_scores =
        classes == 1 || config.get<std::string>("problem_type", "") == "multi_label_classification";
  });
  return checkpoint;
}

void add_gates(Checkpoint& checkpoint, nn::Gates gates) {
  if (gates == nn::Gates::none) return;
  const auto* resnet = dynamic_cast<const nn::ResNet*>(checkpoint.network.get());
  check(resnet != nullptr, "gates can only be added to a ResNet, and this model is a {}",
        checkpoint.network->kind());
  checkpoint.network = resnet->with_gates(gates);
}

}  // namespace foveal
