#pragma once

#include "foveal/tensor.h"

namespace foveal {

/// Points [..., width], centred, along their first `count` principal components: [..., count]. Each
/// component's sign makes its largest coordinate positive. One beyond the points' rank is all 0.
Tensor principal_components(const Tensor& points, Index count);

}  // namespace foveal
