#pragma once

#include <span>
#include <string>

#include "foveal/nn/module.h"

namespace foveal::cli {

/// The layers inside the first, as an indented table. A run of equal numbered blocks is shown once.
std::string layer_table(std::span<const nn::LayerSummary> layers);

}  // namespace foveal::cli
