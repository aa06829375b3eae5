#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

#include "foveal/preprocessing.h"

// Every function here works on the calling thread alone, and may be called from many threads at once.

namespace foveal {

/// Files with more pixels than this, in all or along a side, are refused before they are decoded.
constexpr Index max_image_pixels = 250'000'000;
constexpr Index max_image_side = 100'000;

/// An upright picture of interleaved 8-bit samples, grey or RGB. Copies share their pixels.
class Image {
 public:
  /// An image without pixels.
  Image() = default;
  /// Keeps `pixels` alive. Rows start `stride` bytes apart; 0 means that they have no gaps.
  Image(std::shared_ptr<const std::uint8_t> pixels, Size size, Index channels, Index stride = 0);
  /// Uses memory that must outlive the image and its copies.
  static Image view(const std::uint8_t* pixels, Size size, Index channels, Index stride = 0);

  Size size() const { return size_; }
  /// 1 or 3.
  Index channels() const { return channels_; }
  std::span<const std::uint8_t> row(Index y) const {
    return {pixels_.get() + y * stride_, static_cast<std::size_t>(size_.width * channels_)};
  }
  /// A rectangle within the image, which shares its pixels.
  Image window(Index top, Index left, Size size) const;

 private:
  std::shared_ptr<const std::uint8_t> pixels_;
  Size size_;
  Index channels_ = 1;
  Index stride_ = 0;
};

/// Decodes a file, recognised by its content: turned upright, in 8 bits, with transparency blended on white.
/// Throws "PATH: cause" for a file that is missing, damaged, too large or not an image.
Image read_image(const std::filesystem::path& path);

/// The same, for the contents of a file.
Image decode_image(std::span<const std::byte> bytes);

/// Writes the model's input, [channels, height, width], to `chw`. The resized pixels equal Pillow's.
void preprocess(const Image& image, const Preprocessing& preprocessing, std::span<float> chw);

/// Equals preprocess(read_image(path), ...), but resizes the rows as they are decoded, so that a large photo
/// is never held whole. Only this follows `fast_decode`. If it throws, `chw` is untouched.
void preprocess_file(const std::filesystem::path& path, const Preprocessing& preprocessing,
                     std::span<float> chw);

}  // namespace foveal
