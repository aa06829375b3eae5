#pragma once

#include <charconv>
#include <optional>
#include <string_view>

#include "foveal/preprocessing.h"

namespace foveal {

/// The whole of `text` as a number from `least` to `most`.
template <class Number>
std::optional<Number> parse_number(std::string_view text, Number least, Number most) {
  Number value{};
  const std::from_chars_result result = std::from_chars(text.begin(), text.end(), value);
  if (result.ec == std::errc() && result.ptr == text.end() && value >= least && value <= most) return value;
  return {};
}

inline constexpr const char* kSizeSyntax = "a size such as 384 or 224x320";

inline std::optional<Size> parse_size(std::string_view text) {
  constexpr Index kLongestSide = 16384;
  const std::size_t cross = text.find_first_of("xX");
  const auto height = parse_number<Index>(text.substr(0, cross), 1, kLongestSide);
  const auto width =
      cross == std::string_view::npos ? height : parse_number<Index>(text.substr(cross + 1), 1, kLongestSide);
  if (!height || !width) return {};
  return Size{*height, *width};
}

}  // namespace foveal
