#pragma once

#include <filesystem>
#include <string_view>

namespace foveal {

/// A raster format that Foveal reads. libvips knows more (PDF, SVG, CSV, whatever ImageMagick opens), and is
/// never left to choose.
struct ImageFormat {
  std::string_view name;
  /// The libvips operation that reads it. Null for JPEG, which libjpeg reads.
  const char* loader;
  /// The libvips module that holds the loader, in builds that have modules.
  const char* module = nullptr;
};

/// This many bytes from the start of a file tell its format.
constexpr std::size_t signature_bytes = 32;

/// Null if the bytes begin no image that Foveal reads.
const ImageFormat* recognise_format(std::string_view bytes);

/// Whether the name ends as an image's does, in any case.
bool has_image_suffix(const std::filesystem::path& path);

/// Whether a file has an image's suffix or, failing that, an image's first bytes.
bool looks_like_image(const std::filesystem::path& path);

}  // namespace foveal
