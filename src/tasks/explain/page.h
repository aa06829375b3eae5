#pragma once

#include <string>
#include <string_view>

#include "foveal/explain.h"

// The page of explanations, which page_end() closes.

namespace foveal::html {

std::string explanations_start(const Model& model);

/// `jpeg` is explanation.picture(), encoded.
std::string explanation_section(std::string_view name, const Explanation& explanation, std::string_view jpeg);

}  // namespace foveal::html
