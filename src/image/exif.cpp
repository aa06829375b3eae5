#include "image/exif.h"

#include <cstddef>

namespace foveal {

std::optional<int> exif_orientation(std::string_view segment) {
  constexpr std::string_view kMark("Exif\0\0", 6);
  if (!segment.starts_with(kMark)) return {};
  // Some writers repeat the mark.
  while (segment.starts_with(kMark)) segment.remove_prefix(kMark.size());

  // The rest is a TIFF file. What lies past its end reads as 0.
  const bool big_endian = segment.starts_with("MM");
  const auto number = [&](std::size_t offset, std::size_t bytes) {
    std::size_t value = 0;
    for (std::size_t i = 0; i < bytes && offset + bytes <= segment.size(); ++i)
      value = value << 8U | static_cast<unsigned char>(segment[offset + (big_endian ? i : bytes - 1 - i)]);
    return value;
  };
  constexpr std::size_t kEntryBytes = 12;
  constexpr std::size_t kOrientationTag = 0x112;
  constexpr std::size_t kLongType = 4;
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const std::size_t value = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    if (value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return {};
}

}  // namespace foveal
