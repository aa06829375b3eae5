#include "checkpoint/labels.h"

#include <array>
#include <charconv>

#include "checkpoint/families/timm.h"

namespace foveal {
namespace {

constexpr std::array<const char*, 1000> kImageNetLabels = {
#include "checkpoint/imagenet_labels.inc"
};

/// Sets the labels that an object such as {"0": "cat"} gives.
std::vector<std::string> overlay(std::vector<std::string> labels, const Config& names) {
  for (const std::string& key : names.keys()) {
    std::size_t index = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), index);
    check(error == std::errc{} && end == key.data() + key.size() && index < labels.size(),
          R"(expected the labels to be numbered from 0 to {}, got "{}")", labels.size() - 1, key);
    // A data set of numbered classes leaves numbers here.
    labels[index] =
        names.has_integer(key) ? std::to_string(names.get<Index>(key)) : names.get<std::string>(key);
  }
  return labels;
}

}  // namespace

std::vector<std::string> numbered_labels(Index classes) {
  std::vector<std::string> labels(classes);
  for (Index i = 0; i < classes; ++i) labels[i] = std::to_string(i);
  return labels;
}

void check_labels(const std::vector<std::string>& labels) {
  for (const std::string& label : labels) naming("a class cannot be named so", [&] { json_quote(label); });
}

Index transformers_class_count(const Config& config) {
  if (config.has("id2label")) return std::ssize(config.section("id2label").keys());
  return config.get<Index>("num_labels", 2);
}

std::vector<std::string> transformers_labels(const Config& config, Index classes) {
  if (classes == 0) return {};
  std::vector<std::string> labels = numbered_labels(classes);
  for (std::string& label : labels) label.insert(0, "LABEL_");
  return overlay(std::move(labels), config.section("id2label"));
}

std::vector<std::string> timm_labels(const Config& config, Index classes) {
  if (classes == 0) return {};
  const Config source = config.has("label_names") ? config : TimmConfig(config).pretrained;
  const std::string_view key = source.has("label_names") ? "label_names" : "labels";
  if (!source.has(key) && classes == std::ssize(kImageNetLabels)) {
    return {kImageNetLabels.begin(), kImageNetLabels.end()};
  }
  if (!source.has_list(key)) return overlay(numbered_labels(classes), source.section(key));
  auto labels = source.get<std::vector<std::string>>(key);
  check(std::ssize(labels) == classes, R"(expected {} "{}", one per class, got {})", classes, key,
        labels.size());
  return labels;
}

}  // namespace foveal
