#pragma once

#include <memory>
#include <string_view>

#include "image/reader.h"

namespace foveal {

/// Reads the header. `bytes` must outlive the reader.
///
/// JPEGs go straight to libjpeg. libvips would take longer to start, and to set up each file, than a small
/// photo takes to decode.
std::unique_ptr<RowReader> open_jpeg(std::string_view bytes);

}  // namespace foveal
