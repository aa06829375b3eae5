#pragma once

#include <optional>
#include <string>

#include "checkpoint/config.h"
#include "checkpoint/families/family.h"

namespace foveal {

/// A model as transformers or timm described it.
struct Origin {
  bool timm;
  /// timm's architecture, or transformers' model type.
  std::string name;
  Adapter adapt;
  Config config;
  /// The settings of transformers' image processor.
  std::optional<Config> processor;
};

}  // namespace foveal
