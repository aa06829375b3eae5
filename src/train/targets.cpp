#include "train/targets.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"

namespace foveal {
namespace {

std::vector<double> class_weights(const Dataset& dataset, const TargetOptions& options) {
  const std::size_t classes = dataset.classes().size();
  std::vector<double> weights = options.class_weights;
  const bool weighted = !weights.empty() || options.balance_classes;
  if (weights.empty()) weights.assign(classes, 1);
  if (!weighted) return weights;
  check(!dataset.multi_label(), "class weights need one label for each image, but the data is multi-label");
  check(weights.size() == classes, "there are {} class weights for {} classes", weights.size(), classes);

  std::vector<Index> counts(classes);
  for (const Index image : dataset.training()) ++counts[dataset.examples()[image].labels[0]];
  double total = 0;
  for (std::size_t label = 0; label < classes; ++label) {
    check(std::isfinite(weights[label]) && weights[label] >= 0,
          "the weight of \"{}\" must be 0 or more, not {}", dataset.classes()[label], weights[label]);
    if (options.balance_classes) weights[label] /= std::max<Index>(counts[label], 1);
    total += weights[label] * counts[label];
  }
  check(total > 0, "every class weight is 0");
  for (double& weight : weights) weight *= dataset.training().size() / total;
  return weights;
}

}  // namespace

Targets::Targets(const Dataset& dataset, const TargetOptions& options)
    : multi_label_(dataset.multi_label()),
      smoothing_(options.label_smoothing),
      weights_(class_weights(dataset, options)) {
  check(smoothing_ >= 0 && smoothing_ < 1, "label smoothing must be at least 0 and below 1, not {}",
        smoothing_);
}

/// A weight scales its image's whole row. Scaling each class's column instead, as PyTorch does, would let
/// smoothing pull every image towards the rare classes.
void Targets::add(std::span<const Index> labels, double share, std::span<float> row) const {
  if (!multi_label_) share *= weight(labels[0]);
  const float spread = share * smoothing_ / (multi_label_ ? 2 : row.size());
  for (float& value : row) value += spread;
  for (const Index label : labels) row[label] += share * (1 - smoothing_);
}

}  // namespace foveal
