#pragma once

#include <string>
#include <vector>

#include "checkpoint/config.h"

namespace foveal {

/// "0", "1", and so on.
std::vector<std::string> numbered_labels(Index classes);

/// Throws for a label that config.json cannot hold.
void check_labels(const std::vector<std::string>& labels);

// Each reads a config.json.

Index transformers_class_count(const Config& config);
std::vector<std::string> transformers_labels(const Config& config, Index classes);

/// Without names of its own, a model of 1000 classes has ImageNet's, and any other has numbers.
std::vector<std::string> timm_labels(const Config& config, Index classes);

}  // namespace foveal
