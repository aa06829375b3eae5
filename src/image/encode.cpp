#include "image/encode.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>

// After <cstdio>, which it needs and does not include.
#include <jpeglib.h>

#include "core/check.h"

namespace foveal {
namespace {

constexpr int jpeg_quality = 88;

/// libjpeg's own handler ends the process.
[[noreturn]] void throw_jpeg_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  fail("could not encode a picture: {}", message.data());
}

}  // namespace

std::string encode_jpeg(const Image& image) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
  errors.error_exit = throw_jpeg_error;
  jpeg_create_compress(&jpeg);
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> owner(&jpeg, jpeg_destroy_compress);

  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_height = image.size().height;
  jpeg.image_width = image.size().width;
  jpeg.input_components = static_cast<int>(image.channels());
  jpeg.in_color_space = image.channels() == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, jpeg_quality, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  for (Index y = 0; y < image.size().height; ++y) {
    auto* row = const_cast<JSAMPLE*>(image.row(y).data());
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  const std::unique_ptr<unsigned char, void (*)(void*)> written(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace foveal
