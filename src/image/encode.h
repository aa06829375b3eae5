#pragma once

#include <string>

#include "foveal/image.h"

namespace foveal {

/// The contents of a JPEG file. Like decoding, it works on the calling thread alone.
std::string encode_jpeg(const Image& image);

}  // namespace foveal
