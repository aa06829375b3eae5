#include "image/decoder.h"

#include <cstdio>
#include <memory>
#include <system_error>

#include "core/coded_check.h"
#include "foveal/image.h"
#include "image/jpeg.h"
#include "image/libvips.h"
#include "image/samples.h"

namespace foveal {
namespace {

/// The largest picture, uncompressed, with four samples of 16 bits.
constexpr std::size_t max_file_bytes = 8 * max_image_pixels;

const ImageFormat& format_of(std::string_view bytes) {
  check(!bytes.empty(), "the file is empty");
  const ImageFormat* format = recognise_format(bytes);
  check(format != nullptr,
        "not an image in a supported format (JPEG, PNG, WebP, GIF, TIFF, BMP, HEIC, AVIF, JPEG XL, "
        "JPEG 2000, PGM, PPM)");
  return *format;
}

std::unique_ptr<RowReader> open_reader(std::string_view bytes) {
  const ImageFormat& format = format_of(bytes);
  return format.loader == nullptr ? open_jpeg(bytes) : std::make_unique<VipsReader>(bytes, format);
}

/// Reads pipes as well as files, and no further than the signature of what is not an image.
std::string read_encoded(const std::filesystem::path& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), &std::fclose);
  if (!file) fail_with_errno();
  std::string bytes;
  const auto read_until = [&](std::size_t total) {
    check(total <= max_file_bytes, "the file is larger than the limit of {} GB", max_file_bytes / 1e9);
    const std::size_t start = bytes.size();
    bytes.resize(total);
    bytes.resize(start + std::fread(bytes.data() + start, 1, total - start, file.get()));
    if (std::ferror(file.get()) != 0) fail_with_errno();
    return bytes.size() == total;
  };
  bool more = read_until(signature_bytes);
  format_of(bytes);
  std::error_code no_size;
  const std::size_t size = std::filesystem::file_size(path, no_size);
  if (more && !no_size && size >= bytes.size()) more = read_until(size + 1);
  while (more) more = read_until(2 * bytes.size());
  return bytes;
}

}  // namespace

Decoder::Decoder(std::string_view bytes) : reader_(open_reader(bytes)) {
  const StoredPicture& picture = reader_->picture();
  const Index colours = picture.cmyk ? 4 : channels();
  check(picture.bands <= colours + 1, "{} channels are not grey, RGB or CMYK", picture.bands);
  alpha_ = picture.bands > colours;
  converted_.resize(picture.size.width * picture.bands);
}

const std::uint8_t* Decoder::next_row() {
  const StoredPicture& picture = reader_->picture();
  const std::uint8_t* row = reader_->next_row();
  std::uint8_t* out = converted_.data();
  if (picture.sample_bytes == 2) {
    narrow_samples({reinterpret_cast<const std::uint16_t*>(row), converted_.size()}, picture.largest_sample,
                   out);
    row = out;
  } else if (picture.largest_sample != 0xFF) {
    narrow_samples({row, converted_.size()}, picture.largest_sample, out);
    row = out;
  }
  if (picture.cmyk) {
    cmyk_to_rgb(row, picture.size.width, alpha_, out);
    row = out;
  }
  if (alpha_) {
    blend_on_white(row, picture.size.width, channels(), out);
    row = out;
  }
  return row;
}

void decode_file(const std::filesystem::path& path, const std::function<void(Decoder&)>& use) {
  try {
    const std::string bytes = read_encoded(path);
    Decoder decoder(bytes);
    use(decoder);
  } catch (const Error& error) {
    fail_as(code_of(error), "{}: {}", path.string(), error.what());
  }
}

}  // namespace foveal
