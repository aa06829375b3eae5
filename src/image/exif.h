#pragma once

#include <optional>
#include <string_view>

namespace foveal {

/// The orientation, 1 to 8, in the contents of a JPEG's APP1 segment, if that is EXIF and has a sound one.
std::optional<int> exif_orientation(std::string_view segment);

}  // namespace foveal
