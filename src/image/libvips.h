#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "image/formats.h"
#include "image/reader.h"

namespace foveal {

/// Every format but JPEG. libvips starts no threads and caches nothing.
class VipsReader final : public RowReader {
 public:
  /// Reads the header. `bytes` must outlive the reader.
  VipsReader(std::string_view bytes, const ImageFormat& format);
  ~VipsReader() override;

  const std::uint8_t* next_row() override;

 private:
  class Pipeline;
  [[noreturn]] void fail_with_cause();

  std::string_view bytes_;
  const ImageFormat& format_;
  /// A GType.
  std::size_t loader_;
  std::unique_ptr<Pipeline> pipeline_;
  Index rows_begun_ = 0;
};

}  // namespace foveal
