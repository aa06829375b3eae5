#pragma once

#include <cmath>

#include "foveal/parameter.h"

namespace foveal::nn {

/// PyTorch's default for a weight [out, ...]: uniform within 1 / √(inputs of each output).
inline Parameter initial_weight(const Shape& shape) {
  const Index inputs = element_count(shape) / shape[0];
  return Parameter::uniform(shape, 1 / std::sqrt(static_cast<float>(inputs)));
}

/// PyTorch's default for that weight's bias, which has the same bound.
inline Parameter initial_bias(const Parameter& weight) {
  const Index outputs = weight.shape()[0];
  const Index inputs = element_count(weight.shape()) / outputs;
  return Parameter::uniform({outputs}, 1 / std::sqrt(static_cast<float>(inputs)));
}

}  // namespace foveal::nn
