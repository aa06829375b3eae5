#pragma once

#include <span>
#include <string>
#include <vector>

#include "foveal/model.h"

namespace foveal {

/// The `top` classes with the highest logits, which must be finite. A tie goes to the lower index.
std::vector<Prediction> best_classes(std::span<const float> logits, std::span<const std::string> labels,
                                     bool sigmoid_scores, Index top);

/// Scales to length 1. Zeros stay zeros.
void normalize(std::span<float> embedding);

bool all_finite(std::span<const float> values);
/// The error of a picture whose result is not.
std::string not_finite_message(const Input& input, const std::string& model);

}  // namespace foveal
