#include "tasks/scores.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace foveal {

std::vector<Prediction> best_classes(std::span<const float> logits, std::span<const std::string> labels,
                                     bool sigmoid_scores, Index top) {
  std::vector<Index> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  top = std::min(top, std::ssize(order));
  std::partial_sort(order.begin(), order.begin() + top, order.end(),
                    [&](Index a, Index b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });

  const float highest = logits[order.front()];
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);

  std::vector<Prediction> predictions;
  for (const Index index : std::span(order).first(top)) {
    const float logit = logits[index];
    const double score = sigmoid_scores ? 1 / (1 + std::exp(-logit)) : std::exp(logit - highest) / total;
    predictions.push_back({index, labels[index], static_cast<float>(score)});
  }
  return predictions;
}

void normalize(std::span<float> embedding) {
  double squares = 0;
  for (const double value : embedding) squares += value * value;
  if (squares == 0) return;
  const double length = std::sqrt(squares);
  for (float& value : embedding) value = static_cast<float>(value / length);
}

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

std::string not_finite_message(const Input& input, const std::string& model) {
  return fmt::format("{}: {} gave NaN or infinity, so its weights may be damaged",
                     input.path.empty() ? "an image in memory" : input.path.string(), model);
}

}  // namespace foveal
