#include "checkpoint/own_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "checkpoint/labels.h"
#include "checkpoint/preprocessing.h"
#include "checkpoint/settings_file.h"

namespace foveal {
namespace {

constexpr std::string_view kVersionKey = "foveal_format";
constexpr Index kVersion = 2;

template <class T>
using Names = std::initializer_list<std::pair<std::string_view, T>>;

const Names<Function> kActivations = {{"relu", Function::relu},
                                      {"gelu", Function::gelu},
                                      {"gelu_tanh", Function::gelu_tanh},
                                      {"quick_gelu", Function::quick_gelu},
                                      {"silu", Function::silu}};
const Names<nn::Readout> kReadouts = {{"cls", nn::Readout::cls},
                                      {"distilled", nn::Readout::distilled},
                                      {"mean", nn::Readout::mean},
                                      {"cls_and_mean", nn::Readout::cls_and_mean},
                                      {"attention", nn::Readout::attention},
                                      {"raw_mean", nn::Readout::raw_mean},
                                      {"norm_of_mean", nn::Readout::norm_of_mean}};
const Names<nn::Positions> kPositions = {{"all", nn::Positions::all},
                                         {"all_but_registers", nn::Positions::all_but_registers},
                                         {"patches", nn::Positions::patches}};
const Names<nn::Resampling> kResamplings = {{"bicubic", nn::Resampling::bicubic},
                                            {"antialiased_bicubic", nn::Resampling::antialiased_bicubic}};
const Names<nn::ResidualKind> kBlocks = {{"basic", nn::ResidualKind::basic},
                                         {"bottleneck", nn::ResidualKind::bottleneck}};
const Names<nn::Gates> kGates = {{"none", nn::Gates::none}, {"se", nn::Gates::se}, {"gct", nn::Gates::gct}};
const Names<Fit> kFits = {{"squash", Fit::squash},
                          {"short_edge", Fit::short_edge},
                          {"cover", Fit::cover},
                          {"contain", Fit::contain}};
const Names<Filter> kFilters = {{"nearest", Filter::nearest},
                                {"lanczos", Filter::lanczos},
                                {"bilinear", Filter::bilinear},
                                {"bicubic", Filter::bicubic}};
const Names<CropRounding> kRoundings = {{"down", CropRounding::down},
                                        {"half_to_even", CropRounding::half_to_even}};
const Names<bool> kScores = {{"softmax", false}, {"sigmoid", true}};

// One list of keys per struct serves a Reader and a Writer. Each list takes its struct apart, so that a new
// member does not compile until it has a key.

template <class Field>
void fields(Field& field, nn::PatchOptions& options) {
  auto& [bias, class_token, distillation_token, registers, positions, resampling, stem] = options;
  field("patch_bias", bias);
  field("class_token", class_token);
  field("distillation_token", distillation_token);
  field("registers", registers);
  field("positions", positions, kPositions);
  field("resampling", resampling, kResamplings);
  field("stem", stem);
}

template <class Field>
void fields(Field& field, nn::BlockOptions& options) {
  auto& [norm_eps, attention, mlp, layer_scale, drop_path] = options;
  auto& [qkv_bias, always_project] = attention;
  auto& [activation, gated] = mlp;
  field("norm_eps", norm_eps);
  field("qkv_bias", qkv_bias);
  field("always_project", always_project);
  field("activation", activation, kActivations);
  field("gated_mlp", gated);
  field("layer_scale", layer_scale);
  field("drop_path", drop_path);
}

template <class Field>
void fields(Field& field, nn::VitConfig& config) {
  auto& [image_size, patch_size, dim, depth, heads, head_dim, mlp_dim, classes, channels, dropout,
         shared_norm, embed_std, patches, block, pre_norm, embedding, classifier, projection_dim] = config;
  field.required("image_size", image_size);
  field.required("patch_size", patch_size);
  field.required("dim", dim);
  field.required("depth", depth);
  field.required("heads", heads);
  field.required("head_dim", head_dim);
  field.required("mlp_dim", mlp_dim);
  field.required("classes", classes);
  field("channels", channels);
  field("dropout", dropout);
  field("shared_norm", shared_norm);
  field("embed_std", embed_std);
  fields(field, patches);
  fields(field, block);
  field("pre_norm", pre_norm);
  field("embedding", embedding, kReadouts);
  field("classifier", classifier, kReadouts);
  field("projection_dim", projection_dim);
}

template <class Field>
void fields(Field& field, nn::ResNetConfig& config) {
  auto& [block, depths, widths, stem, gates, classes, channels, dropout, drop_path, groups, base_width,
         average_shortcut, stride_first, downsample_first_stage, activation, added_gates] = config;
  field("block", block, kBlocks);
  field("depths", depths);
  field("widths", widths);
  field("stem", stem);
  field("gates", gates, kGates);
  field("classes", classes);
  field("channels", channels);
  field("dropout", dropout);
  field("drop_path", drop_path);
  field("groups", groups);
  field("base_width", base_width);
  field("average_shortcut", average_shortcut);
  field("stride_first", stride_first);
  field("downsample_first_stage", downsample_first_stage);
  field("activation", activation, kActivations);
  field("added_gates", added_gates, kGates);
}

template <class Field>
void fields(Field& field, Preprocessing& preprocessing) {
  // Fast decoding is the choice of a run, and is not saved.
  auto& [size, mean, deviation, fit, box, crop_fraction, filter, crop_rounding, rescale, fast_decode] =
      preprocessing;
  field.required("size", size);
  field("fit", fit, kFits);
  field("box", box);
  field("crop_fraction", crop_fraction);
  field("crop_rounding", crop_rounding, kRoundings);
  field("filter", filter, kFilters);
  field("rescale", rescale);
  field.required("mean", mean);
  field.required("deviation", deviation);
}

/// Leaves a member as it is if its key is absent.
class Reader {
 public:
  explicit Reader(const Config& config) : config_(config) {}

  template <class T, class... Choices>
  void operator()(std::string_view key, T& value, const Choices&... choices) const {
    if (config_.has(key)) required(key, value, choices...);
  }

  template <class T>
  void required(std::string_view key, T& value) const {
    value = config_.get<T>(key);
  }

  void required(std::string_view key, Size& size) const {
    const auto [height, width] = config_.get<nn::Extent>(key);
    check(std::min(height, width) > 0 && std::max(height, width) <= 1 << 17,
          R"(expected "{}" to be the size of a picture, got {}x{})", key, height, width);
    size = {height, width};
  }

  void required(std::string_view key, std::vector<Index>& values) const {
    values = config_.has_integer(key) ? Shape{config_.get<Index>(key)} : config_.get<Shape>(key);
  }

  template <class T, class... Choices>
  void required(std::string_view key, std::optional<T>& value, const Choices&... choices) const {
    required(key, value.emplace(), choices...);
  }

  template <class T>
  void required(std::string_view key, T& value, Names<T> names) const {
    config_.update(key, value, names);
  }

  template <class T>
  void required(std::string_view key, std::vector<T>& values, Names<T> names) const {
    for (const std::string& name : config_.get<std::vector<std::string>>(key)) {
      const auto* found = std::ranges::find(names, name, &std::pair<std::string_view, T>::first);
      check(found != names.end(), R"("{}" cannot hold "{}")", key, name);
      values.push_back(found->second);
    }
  }

 private:
  const Config& config_;
};

/// Makes an object that is a member of the outermost one.
class Writer {
 public:
  template <class T, class... Choices>
  void operator()(std::string_view key, const T& value, const Choices&... choices) {
    members_.push_back(fmt::format(R"("{}": {})", key, json(value, choices...)));
  }

  template <class T>
  void required(std::string_view key, const T& value) {
    (*this)(key, value);
  }

  std::string text() const { return fmt::format("{{\n    {}\n  }}", fmt::join(members_, ",\n    ")); }

  /// A number takes the fewest digits that read back as the same bits.
  template <class T>
  static std::string json(const T& value) {
    return fmt::format("{}", value);
  }

  static std::string json(const std::string& text) { return json_quote(text); }
  static std::string json(Size size) { return json(Shape{size.height, size.width}); }
  static std::string json(nn::Extent size) { return json(Shape{size.height, size.width}); }

  template <class T>
  static std::string json(const T& value, Names<T> names) {
    const auto* found = std::ranges::find(names, value, &std::pair<std::string_view, T>::second);
    check(found != names.end(), R"(only a setting such as "{}" can be saved)", names.begin()->first);
    return json_quote(found->first);
  }

  template <class T, class... Choices>
  static std::string json(const std::optional<T>& value, const Choices&... choices) {
    return value ? json(*value, choices...) : "null";
  }

  template <class T, class... Choices>
  static std::string json(const std::vector<T>& values, const Choices&... choices) {
    std::string items;
    for (const T& value : values) items += (items.empty() ? "" : ", ") + json(value, choices...);
    return '[' + items + ']';
  }

 private:
  std::vector<std::string> members_;
};

/// A checkpoint with a network and nothing else.
Checkpoint read_network(const Config& config) {
  const auto model = config.get<std::string>("model");
  check(model == "vit" || model == "resnet", R"(expected "model" to be "vit" or "resnet", got "{}")", model);
  NetworkConfig network = model == "vit" ? NetworkConfig(nn::VitConfig{}) : nn::ResNetConfig{};
  const Reader reader(config);
  std::visit([&](auto& arguments) { fields(reader, arguments); }, network);
  return {.network = build_network(network), .family = "foveal " + model};
}

Preprocessing read_preprocessing(const Config& config) {
  Preprocessing preprocessing;
  const Reader reader(config);
  fields(reader, preprocessing);
  config.refuse_other_keys();
  return with_size(preprocessing, preprocessing.size);
}

Checkpoint read_arguments(const Config& config) {
  Checkpoint checkpoint = read_network(config);
  const std::vector<float> half(checkpoint.network->channels(), 0.5F);
  checkpoint.preprocessing = {.size = {224, 224}, .mean = half, .deviation = half};
  const Reader reader(config);
  reader("image_size", checkpoint.preprocessing.size);
  config.refuse_other_keys();
  checkpoint.labels = numbered_labels(checkpoint.network->classes());
  checkpoint.sigmoid_scores = checkpoint.labels.size() == 1;
  return checkpoint;
}

}  // namespace

Checkpoint from_config(const std::filesystem::path& file) {
  return naming(file.string(), [&] { return read_arguments(read_settings_file(file)); });
}

bool is_own_format(const Config& config) { return config.has(kVersionKey); }

Checkpoint read_own_config(const Config& config) {
  const auto version = config.get<Index>(kVersionKey);
  check(version >= 1, R"(expected "{}" to be at least 1, got {})", kVersionKey, version);
  check(version <= kVersion,
        "was saved by a newer Foveal, in format {}, and this one reads up to format {}. Update Foveal",
        version, kVersion);
  const auto network = config.get<Config>("network");
  Checkpoint checkpoint = read_network(network);
  network.refuse_other_keys();
  checkpoint.preprocessing = read_preprocessing(config.get<Config>("preprocessing"));
  config.update("scores", checkpoint.sigmoid_scores, kScores);
  checkpoint.labels = config.get<std::vector<std::string>>("labels");
  check(std::ssize(checkpoint.labels) == checkpoint.network->classes(),
        R"(expected {} "labels", one per class, got {})", checkpoint.network->classes(),
        checkpoint.labels.size());
  return checkpoint;
}

std::string write_own_config(const Checkpoint& checkpoint) {
  Writer writer;
  Preprocessing preprocessing = checkpoint.preprocessing;
  fields(writer, preprocessing);
  return fmt::format(R"({{
  "{}": {},
  "network": {},
  "preprocessing": {},
  "scores": {},
  "labels": {}
}}
)",
                     kVersionKey, kVersion, write_network(config_of(*checkpoint.network)), writer.text(),
                     Writer::json(checkpoint.sigmoid_scores, kScores), Writer::json(checkpoint.labels));
}

TensorNames own_names(const nn::Module& network) {
  std::set<std::string> children;
  for (const auto& [name, parameter] : network.parameters()) children.insert(name.substr(0, name.find('.')));
  TensorNames names;
  for (const std::string& child : children) names.add("", "", {{child}});
  return names;
}

std::string write_network(NetworkConfig config) {
  Writer writer;
  writer("model", std::string(std::holds_alternative<nn::VitConfig>(config) ? "vit" : "resnet"));
  std::visit([&](auto& arguments) { fields(writer, arguments); }, config);
  return writer.text();
}

}  // namespace foveal
