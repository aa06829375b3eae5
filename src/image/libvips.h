#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "foveal/preprocessing.h"
#include "image/formats.h"

namespace foveal {

/// What a file stores, before any conversion.
struct StoredPicture {
  Size size;
  /// The colours, then perhaps alpha.
  Index bands = 0;
  bool cmyk = false;
  /// 1 or 2.
  Index sample_bytes = 1;
  /// The value of a sample at full intensity.
  unsigned largest_sample = 0;
  int exif_orientation = 1;
};

/// The first picture of a file, read from top to bottom by libvips on the calling thread. libvips starts no
/// threads, caches nothing and prints nothing.
class VipsReader {
 public:
  /// Reads the header. `bytes` must outlive the reader.
  VipsReader(std::string_view bytes, const ImageFormat& format);
  VipsReader(const VipsReader&) = delete;
  VipsReader& operator=(const VipsReader&) = delete;
  ~VipsReader();

  const StoredPicture& picture() const { return picture_; }
  /// Valid until the next call. Throws if the file is damaged or ends early.
  const std::uint8_t* next_row();

 private:
  class Pipeline;
  void recover_or_fail();

  std::string_view bytes_;
  const ImageFormat& format_;
  /// A GType.
  std::size_t loader_;
  bool strict_;
  std::unique_ptr<Pipeline> pipeline_;
  StoredPicture picture_;
  Index rows_begun_ = 0;
};

}  // namespace foveal
