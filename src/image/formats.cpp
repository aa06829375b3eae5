#include "image/formats.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <initializer_list>

namespace foveal {
namespace {

using namespace std::string_view_literals;

constexpr ImageFormat jpeg{"JPEG", nullptr};
constexpr ImageFormat png{"PNG", "pngload_source"};
constexpr ImageFormat gif{"GIF", "gifload_source"};
constexpr ImageFormat webp{"WebP", "webpload_source"};
constexpr ImageFormat tiff{"TIFF", "tiffload_source"};
constexpr ImageFormat netpbm{"Netpbm", "ppmload_source"};
constexpr ImageFormat jpeg_2000{"JPEG 2000", "jp2kload_source"};
constexpr ImageFormat jpeg_xl{"JPEG XL", "jxlload_source", "jxl"};
constexpr ImageFormat heif{"HEIF", "heifload_source", "heif"};
constexpr ImageFormat avif{"AVIF", "heifload_source", "heif"};
constexpr ImageFormat bmp{"BMP", "magickload_buffer", "magick"};

struct Signature {
  /// '?' stands for any byte, and ' ' for white space.
  std::string_view pattern;
  const ImageFormat* format;

  bool begins(std::string_view bytes) const {
    return std::ranges::equal(pattern, bytes.substr(0, pattern.size()), [](char wanted, char found) {
      return wanted == '?' || wanted == found ||
             (wanted == ' ' && std::isspace(static_cast<unsigned char>(found)) != 0);
    });
  }
};

constexpr auto signatures = std::to_array<Signature>({
    {"\xFF\xD8\xFF", &jpeg},
    {"\x89PNG", &png},
    {"GIF87a", &gif},
    {"GIF89a", &gif},
    {"RIFF????WEBP", &webp},
    {"II*\0"sv, &tiff},
    {"MM\0*"sv, &tiff},
    {"II+\0"sv, &tiff},
    {"MM\0+"sv, &tiff},
    {"P5 ", &netpbm},
    {"P6 ", &netpbm},
    {"\0\0\0\x0CjP  "sv, &jpeg_2000},
    {"\xFF\x4F\xFF\x51", &jpeg_2000},
    {"\0\0\0\x0CJXL "sv, &jpeg_xl},
    {"\xFF\x0A", &jpeg_xl},
    {"????ftyphei", &heif},
    {"????ftyphev", &heif},
    {"????ftypmif1", &heif},
    {"????ftypmsf1", &heif},
    {"????ftypavi", &avif},
    {"BM?????????????\0\0\0"sv, &bmp},
});

bool has_suffix(const std::filesystem::path& path, std::initializer_list<const char*> suffixes) {
  const std::string suffix = path.extension();
  return std::ranges::any_of(suffixes, [&](const char* one) { return strcasecmp(suffix.c_str(), one) == 0; });
}

}  // namespace

const ImageFormat* recognise_format(std::string_view bytes) {
  for (const Signature& signature : signatures) {
    if (signature.begins(bytes)) return signature.format;
  }
  return nullptr;
}

bool has_image_suffix(const std::filesystem::path& path) {
  return has_suffix(path, {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".webp", ".tif", ".tiff", ".pgm",
                           ".ppm", ".pnm", ".jp2", ".j2k", ".jxl", ".heic", ".heif", ".avif", ".bmp"});
}

bool looks_like_image(const std::filesystem::path& path) {
  if (has_image_suffix(path)) return true;
  // Cameras' raw files begin as TIFF does, but a TIFF reader finds only their thumbnails.
  if (has_suffix(path, {".arw", ".cr2", ".dng", ".nef", ".nrw", ".pef", ".srw"})) return false;
  std::array<char, signature_bytes> head{};
  std::ifstream file(path, std::ios::binary);
  file.read(head.data(), head.size());
  return recognise_format({head.data(), static_cast<std::size_t>(file.gcount())}) != nullptr;
}

}  // namespace foveal
