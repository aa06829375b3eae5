// The source's files are edited to describe the model as it is now, and then read back by the code that opens
// such files. They are used only if that gives the same network and the same preprocessing.

#include "checkpoint/library_format.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "checkpoint/origin.h"
#include "checkpoint/own_format.h"
#include "checkpoint/preprocessing.h"
#include "nn/resampling.h"

namespace foveal {
namespace {

using Json = nlohmann::json;

constexpr const char* kMultiLabel = "multi_label_classification";

/// A network that can be changed without touching the one that it was taken from.
struct Network {
  NetworkConfig config;
  std::map<std::string, Parameter> parameters;
};

/// Resamples a ViT's positions once and for all, for a library that takes only the size they are made for.
void fix_image_size(Network& network, Size size) {
  auto& vit = std::get<nn::VitConfig>(network.config);
  const nn::Extent from(vit.image_size.height / vit.patch_size, vit.image_size.width / vit.patch_size);
  const nn::Extent to(size.height / vit.patch_size, size.width / vit.patch_size);
  vit.image_size = {size.height, size.width};
  if (from == to) return;
  const auto resample = [&](Value x) {
    const Index prefix = x.size(1) - from.height * from.width;
    const Value grid = x.slice(1, prefix, x.size(1)).reshape({from.height, from.width, vit.dim});
    const Value patches = nn::resample_grid(grid, to, vit.patches.resampling).reshape({1, -1, vit.dim});
    return prefix == 0 ? patches : concat({x.slice(1, 0, prefix), patches}, 1);
  };
  Parameter& positions = network.parameters.at("pos_embed");
  positions = Parameter(Program(resample, {.precision = 32})(positions.values()));
}

/// Turns added SE gates into timm's. Their gain of 2 moves into the BatchNorm before them, and `fc1` is
/// halved so that it sees what it saw. Powers of two lose no bits.
void fold_added_gates(Network& network) {
  auto& resnet = std::get<nn::ResNetConfig>(network.config);
  if (resnet.gates != nn::Gates::none || resnet.added_gates != std::vector{nn::Gates::se}) return;
  resnet.gates = nn::Gates::se;
  resnet.added_gates.clear();
  const auto scale = [&](const std::string& name, float factor) {
    Tensor values = network.parameters.at(name).values();
    for (float& value : values.values()) value *= factor;
    network.parameters.at(name) = Parameter(values);
  };
  const int last = resnet.block == nn::ResidualKind::basic ? 1 : 2;
  for (std::size_t stage = 0; stage < resnet.depths.size(); ++stage) {
    for (Index block = 0; block < resnet.depths[stage]; ++block) {
      const std::string prefix = fmt::format("stages.{}.{}", stage, block);
      scale(fmt::format("{}.branch.{}.bn.weight", prefix, last), 2);
      scale(fmt::format("{}.branch.{}.bn.bias", prefix, last), 2);
      scale(prefix + ".se.fc1.weight", 0.5F);
    }
  }
}

bool have_same_effect(Preprocessing a, Preprocessing b) {
  for (Preprocessing* preprocessing : {&a, &b}) {
    preprocessing->fast_decode = false;
    preprocessing->box = preprocessing->resize_box();
    preprocessing->crop_fraction = 1;
  }
  return a == b;
}

/// The files, if `config` describes the network. The adapter is shown `tensors`, which name the prefix and
/// the optional parts that it is to find.
std::optional<ModelFiles> files_of(const Network& network, const Json& config, Adapter adapt,
                                   const StoredTensors& tensors) {
  ModelFiles files{.config = config.dump(2) + '\n'};
  const Adapted adapted = adapt(Config::parse(files.config), tensors);
  const auto in_evaluation = [](const NetworkConfig& c) {
    return write_network(with_rates(c, {0.0F, 0.0F}));
  };
  if (in_evaluation(config_of(*adapted.network)) != in_evaluation(network.config)) return std::nullopt;
  for (const auto& [name, parameter] : network.parameters) {
    files.tensors.merge(adapted.names.outgoing(name, parameter));
    if (!name.ends_with(".running_var")) continue;
    // Both libraries expect each BatchNorm to have this counter.
    const std::string stored = adapted.names.place(name, parameter.shape())[0].names[0];
    files.tensors[stored.substr(0, stored.rfind('.')) + ".num_batches_tracked"] = {};
  }
  return files;
}

/// As 0.485, where a plain conversion gives 0.48500001430511475.
Json shortest(const std::vector<float>& values) {
  Json list = Json::array();
  for (const float value : values) list.push_back(Json::parse(fmt::format("{}", value)).get<double>());
  return list;
}

Json only(const Json& object, std::initializer_list<const char*> keys) {
  Json kept = Json::object();
  for (const char* key : keys) {
    if (object.contains(key) && !object[key].is_null()) kept[key] = object[key];
  }
  return kept;
}

void erase(Json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) object.erase(key);
}

/// The source's other keys say where its weights and labels came from, or how it was tested.
Json timm_pretrained_cfg(const Json& source, const Checkpoint& checkpoint) {
  const Preprocessing& p = checkpoint.preprocessing;
  Json config = only(source.value("pretrained_cfg", source),
                     {"fixed_input_size", "first_conv", "classifier", "license", "origin_url", "paper_ids"});
  config["num_classes"] = checkpoint.labels.size();
  config["input_size"] = {p.mean.size(), p.size.height, p.size.width};
  config["interpolation"] = name_of(p.filter);
  config["crop_pct"] = p.crop_fraction;
  config["crop_mode"] = p.fit == Fit::squash ? "squash" : p.fit == Fit::contain ? "border" : "center";
  config["mean"] = shortest(p.mean);
  config["std"] = shortest(p.deviation);
  return config;
}

std::optional<ModelFiles> for_timm(const Checkpoint& checkpoint, Network network) {
  const Json& source = checkpoint.origin->config.json();
  Json config = only(source, {"architecture", "num_features", "global_pool", "model_args"});
  config["pretrained_cfg"] = timm_pretrained_cfg(source, checkpoint);
  if (!have_same_effect(read_timm_preprocessing(config["pretrained_cfg"]), checkpoint.preprocessing))
    return {};
  config["num_classes"] = checkpoint.labels.size();
  if (!checkpoint.labels.empty()) config["label_names"] = checkpoint.labels;
  if (checkpoint.sigmoid_scores) config["problem_type"] = kMultiLabel;  // For Foveal: timm gives only logits.

  Json& arguments = config.emplace("model_args", Json::object()).first.value();
  arguments.erase("num_classes");
  if (const auto* resnet = std::get_if<nn::ResNetConfig>(&network.config)) {
    if (!resnet->added_gates.empty()) arguments["block_args"]["attn_layer"] = "se";
    fold_added_gates(network);
  } else {
    const Size size = checkpoint.preprocessing.size;
    fix_image_size(network, size);
    arguments["img_size"] = {size.height, size.width};
  }
  const StoredTensors heads = {{"head.weight", {}}, {"fc.weight", {}}};
  return files_of(network, config, checkpoint.origin->adapt, heads);
}

/// The source's processor if it still holds, and otherwise Bit's, which spells out every step.
Json transformers_processor(const Checkpoint& checkpoint) {
  const Origin& origin = *checkpoint.origin;
  const Preprocessing& p = checkpoint.preprocessing;
  if (origin.processor &&
      have_same_effect(read_transformers_preprocessing(origin.processor->json(), origin.name), p)) {
    Json processor = origin.processor->json();
    erase(processor, {"processor_class", "auto_map"});
    return processor;
  }
  const auto rectangle = [](Size size) { return Json{{"height", size.height}, {"width", size.width}}; };
  const Size box = p.resize_box();
  return {{"image_processor_type", "BitImageProcessor"},
          {"do_convert_rgb", p.mean.size() == 3},
          {"do_resize", true},
          {"size", p.fit == Fit::squash ? rectangle(box) : Json{{"shortest_edge", box.height}}},
          {"resample", static_cast<int>(p.filter)},
          {"do_center_crop", p.fit != Fit::squash || box != p.size},
          {"crop_size", rectangle(p.size)},
          {"do_rescale", true},
          {"rescale_factor", p.rescale},
          {"do_normalize", true},
          {"image_mean", shortest(p.mean)},
          {"image_std", shortest(p.deviation)}};
}

/// Drops what described the source's head and files.
Json backbone_config(Json config) {
  erase(config, {"architectures", "id2label", "label2id", "num_labels", "_num_labels", "problem_type",
                 "_name_or_path", "auto_map", "transformers_version"});
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (config.contains(key)) config[key] = "float32";
  }
  return config;
}

/// A classifier takes the config of a whole CLIP or SigLIP, though it builds only the vision tower.
Json two_tower_config(const Json& source, const std::string& model_type) {
  if (source["model_type"] != model_type) {
    return {{"model_type", model_type}, {"vision_config", backbone_config(source)}};
  }
  Json config = backbone_config(source);
  const Json towers = only(source, {"vision_config", "vision_config_dict"});
  config["vision_config"] =
      backbone_config(towers.value("vision_config_dict", towers.value("vision_config", Json::object())));
  config.erase("vision_config_dict");
  return config;
}

void describe_classifier(Json& config, const Checkpoint& checkpoint, bool distilled) {
  static const std::map<std::string, std::string> classes = {
      {"vit", "ViT"},       {"deit", "DeiT"},
      {"dinov2", "Dinov2"}, {"dinov2_with_registers", "Dinov2WithRegisters"},
      {"clip", "CLIP"},     {"siglip", "Siglip"},
      {"resnet", "ResNet"}};
  const std::string name = classes.at(config["model_type"].get<std::string>()) + "ForImageClassification";
  config["architectures"] = Json::array({distilled ? name + "WithTeacher" : name});
  config["problem_type"] = checkpoint.sigmoid_scores ? kMultiLabel : "single_label_classification";
  for (std::size_t i = 0; i < checkpoint.labels.size(); ++i) {
    config["id2label"][std::to_string(i)] = checkpoint.labels[i];
    config["label2id"].emplace(checkpoint.labels[i], i);
  }
}

std::optional<ModelFiles> for_transformers(const Checkpoint& checkpoint, Network network) {
  if (checkpoint.labels.empty()) return {};
  const Origin& origin = *checkpoint.origin;
  const std::string type = origin.name.substr(0, origin.name.find("_vision_model"));
  const Json processor = transformers_processor(checkpoint);
  if (!have_same_effect(read_transformers_preprocessing(processor, type), checkpoint.preprocessing))
    return {};

  const bool tower = type == "clip" || type == "siglip";
  const bool dinov2 = type.starts_with("dinov2");  // It resamples its positions by itself.
  Json config = tower ? two_tower_config(origin.config.json(), type) : backbone_config(origin.config.json());
  if (type != "resnet" && !dinov2) {
    const auto [height, width] = checkpoint.preprocessing.size;
    if (tower && height != width) return {};
    fix_image_size(network, checkpoint.preprocessing.size);
    (tower ? config["vision_config"] : config)["image_size"] =
        height == width ? Json(height) : Json{height, width};
  }
  const bool distilled = network.parameters.contains("head_dist.weight");
  describe_classifier(config, checkpoint, distilled);

  const std::string prefix = tower ? "vision_model." : type + '.';
  const char* head = distilled ? "cls_classifier" : type == "resnet" ? "classifier.1" : "classifier";
  auto files = files_of(network, config, origin.adapt, {{prefix, {}}, {std::string(head) + ".weight", {}}});
  if (!files) return {};
  files->preprocessor_config = processor.dump(2) + '\n';
  if (dinov2 && config["use_mask_token"] != false) {
    // It plays no part in classifying, but transformers warns of a model without it.
    const Shape shape{1, std::get<nn::VitConfig>(network.config).dim};
    files->tensors[prefix + "embeddings.mask_token"] = {shape, [shape] { return Tensor::filled(shape, 0); }};
  }
  return files;
}

}  // namespace

std::optional<ModelFiles> in_library_format(const Checkpoint& checkpoint) {
  if (!checkpoint.origin) return {};
  const auto parameters = checkpoint.network->parameters();
  const Network network{config_of(*checkpoint.network), {parameters.begin(), parameters.end()}};
  return checkpoint.origin->timm ? for_timm(checkpoint, network) : for_transformers(checkpoint, network);
}

}  // namespace foveal
