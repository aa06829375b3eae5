#pragma once

#include <span>
#include <string>
#include <vector>

#include "foveal/tensor.h"

namespace foveal {

/// For each of a data set's classes, its position among the model's labels (one per class of the model).
/// Classes match by name, or by one of the comma-separated parts of a name ("tabby" for "tabby, tabby cat").
/// Numbers are the positions themselves, unless they are the names of the model's labels.
/// Throws one error that lists the unknown and the ambiguous names.
std::vector<Index> match_labels(std::span<const std::string> classes,
                                std::span<const std::string> model_labels);

}  // namespace foveal
