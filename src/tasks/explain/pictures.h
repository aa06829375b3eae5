#pragma once

#include "foveal/explain.h"

namespace foveal {

/// The picture in its own proportions, with pixels that are never the original's.
Image with_long_side(const Image& image, Index side);

// Each of these two paints cells [rows, columns, ...] over a region of the photo, and dims the rest.

/// One value from 0 to 1 for each cell, as a smooth glow.
Image heat_over(const Image& photo, const Region& region, const Tensor& map);
/// Three values of any range for each cell, as its red, green and blue.
Image colours_over(const Image& photo, const Region& region, const Tensor& components);

}  // namespace foveal
