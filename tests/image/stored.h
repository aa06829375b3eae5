#pragma once

#include <filesystem>
#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <span>

namespace foveal::test {

inline const std::filesystem::path image_fixtures = FOVEAL_FIXTURES "/image";

inline std::string contents(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

inline nlohmann::json expected(const char* part) {
  return nlohmann::json::parse(contents(image_fixtures / "expected.json")).at(part);
}

/// Adler-32, which stands for pixels that must equal Pillow's exactly.
inline std::uint32_t checksum(std::span<const std::uint8_t> bytes) {
  std::uint32_t low = 1;
  std::uint32_t high = 0;
  for (const std::uint8_t byte : bytes) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  return high << 16U | low;
}

}  // namespace foveal::test
