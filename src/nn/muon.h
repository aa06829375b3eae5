#pragma once

#include <string_view>

#include "foveal/value.h"

/// Muon (Jordan et al., 2024) moves a matrix along its momentum with all singular values made about equal. It
/// is written in ordinary ops, so every back end has it.
namespace foveal::nn {

/// Whether a parameter is a linear layer's or a convolution's weight, and wide enough on both sides.
bool suits_muon(std::string_view name, const Shape& shape);

struct MuonState {
  Value weight;
  Value momentum;
};

/// The step has the size of AdamW's (Liu et al., 2025), so that the two share a rate and a weight decay.
MuonState muon_step(const MuonState& state, Value gradient, Value rate, float weight_decay);

}  // namespace foveal::nn
