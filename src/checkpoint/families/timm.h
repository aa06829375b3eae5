#pragma once

#include <string>

#include "checkpoint/config.h"

namespace foveal {

/// The parts of a timm config.json. The architecture's name sets a constructor's arguments, `pretrained`
/// adds the sizes of the input, and `arguments` overrides both.
struct TimmConfig {
  explicit TimmConfig(const Config& config);

  /// Throws if there is an argument that has not been read, unless it only affects training.
  void refuse_other_arguments() const;

  std::string architecture;
  Config pretrained;
  Config arguments;
  Index classes = 1000;
  Index channels = 3;
  nn::Extent image_size = 224;
};

}  // namespace foveal
