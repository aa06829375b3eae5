#pragma once

#include <vector>

#include "foveal/tensor.h"

namespace foveal {

struct Size {
  Index height = 0;
  Index width = 0;

  bool operator==(const Size&) const = default;
};

/// How a checkpoint's own pipeline turns a picture into the model's input.
struct Preprocessing {
  /// The size of the result.
  Size size;
  /// One value per channel of the model.
  std::vector<float> mean;
  std::vector<float> deviation;
};

}  // namespace foveal
