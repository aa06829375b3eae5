#pragma once

#include "foveal/tensor.h"

namespace foveal {

/// The least becomes 0, and the most 1. Equal values become 1 if they are positive, and otherwise 0.
Tensor scaled_to_one(const Tensor& values);

/// What a picture shows of a map [rows, columns], from 0 to 1. `norms` is that of an Explanation.
Tensor heat_of(const Tensor& map, const Tensor& norms);

}  // namespace foveal
