#pragma once

#include <filesystem>
#include <span>

#include "foveal/image.h"

// The two halves of preprocess(), for work on the 8-bit picture between them.

namespace foveal {

/// Resized, cropped and padded to the model's size. It has the model's channels.
Image fit_image(const Image& image, const Preprocessing& preprocessing);
/// Equals fit_image(read_image(path), ...), but never holds a large photo whole.
Image fit_file(const std::filesystem::path& path, const Preprocessing& preprocessing);

/// Where the model's input lies in a picture that has been resized. Padding makes `top` or `left` negative.
struct Placement {
  Size resized;
  Index top;
  Index left;
};
Placement placement_of(Size upright, const Preprocessing& preprocessing);

/// From a fitted picture to the model's input.
void normalise(const Image& fitted, const Preprocessing& preprocessing, std::span<float> chw);

/// All of a picture at another size, with its own channels.
Image resize_image(const Image& image, Size size, Filter filter);

}  // namespace foveal
