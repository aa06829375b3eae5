#pragma once

#include "foveal/nn/patch_embedding.h"

namespace foveal::nn {

/// Resamples x [height, width, channels] as torch.nn.functional.interpolate does without align_corners.
/// It is two products with constant matrices, so it needs no op and no gradient rule of its own.
Value resample_grid(Value x, Extent size, Resampling resampling);

}  // namespace foveal::nn
