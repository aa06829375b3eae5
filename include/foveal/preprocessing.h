#pragma once

#include <optional>
#include <vector>

#include "foveal/tensor.h"

namespace foveal {

struct Size {
  Index height = 0;
  Index width = 0;

  bool operator==(const Size&) const = default;
};

/// Pillow's resampling filters, under Pillow's numbers.
enum class Filter { nearest = 0, lanczos = 1, bilinear = 2, bicubic = 3 };

/// How a picture of any shape is resized to a box.
enum class Fit {
  squash,      ///< Fills the box exactly, whatever that does to its proportions.
  short_edge,  ///< The short edge takes the side of a square box; the long edge is rounded down.
  cover,       ///< The smallest that covers the box, rounded to nearest.
  contain,     ///< The largest that fits in the box, rounded to nearest, on a border of the mean colour.
};

/// What to do with a picture whose proportions are not those of the model's input.
enum class FitMode {
  crop,    ///< Keeps the centre.
  squash,  ///< Keeps all of it, stretched.
  pad,     ///< Keeps all of it, on a border.
};

/// Where a centre crop starts when the surplus is odd.
enum class CropRounding {
  down,          ///< As in transformers.
  half_to_even,  ///< As in torchvision and timm.
};

/// How a checkpoint's own pipeline turns a picture into the model's input: resize it to `box`, crop the
/// centre to `size`, then take (value * rescale - mean) / deviation.
struct Preprocessing {
  /// The size of the result.
  Size size;
  /// One value per channel of the model: one for grey, three for RGB.
  std::vector<float> mean;
  std::vector<float> deviation;

  Fit fit = Fit::squash;
  /// Absent, it is size / crop_fraction, rounded down.
  std::optional<Size> box;
  double crop_fraction = 1;
  Filter filter = Filter::bilinear;
  CropRounding crop_rounding = CropRounding::down;
  double rescale = 1.0 / 255;
  /// Lets a large JPEG shrink by up to 8 while it decodes. Its pixels are then near Pillow's, but not equal.
  bool fast_decode = false;

  /// The box that pictures are resized to.
  Size resize_box() const {
    const auto uncropped = [&](Index side) {
      return static_cast<Index>(static_cast<double>(side) / crop_fraction);
    };
    return box ? *box : Size{uncropped(size.height), uncropped(size.width)};
  }

  bool operator==(const Preprocessing&) const = default;
};

}  // namespace foveal
