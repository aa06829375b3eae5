#include "tasks/explain/pictures.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "image/canvas.h"
#include "image/fitting.h"

namespace foveal {
namespace {

using Colour = std::array<float, 3>;

Colour mix(const Colour& from, const Colour& to, float share) {
  return {from[0] + share * (to[0] - from[0]), from[1] + share * (to[1] - from[1]),
          from[2] + share * (to[2] - from[2])};
}

Colour grey(const Colour& colour, float brightness) {
  const float luma = brightness * (0.299F * colour[0] + 0.587F * colour[1] + 0.114F * colour[2]);
  return {luma, luma, luma};
}

/// From blue through red to yellow. It grows steadily lighter, so it reads without colour vision too.
Colour heat_colour(float heat) {
  constexpr std::array<Colour, 5> stops{
      {{20, 30, 110}, {130, 30, 160}, {235, 60, 70}, {255, 160, 20}, {255, 250, 110}}};
  const float position = heat * (stops.size() - 1);
  const std::size_t below = std::min(static_cast<std::size_t>(position), stops.size() - 2);
  return mix(stops[below], stops[below + 1], position - static_cast<float>(below));
}

/// Where a pixel's centre lies among the cells along one axis.
struct Between {
  Index before;
  Index after;
  /// 0 at the centre of `before`, and 1 at that of `after`.
  float share;

  Index nearest() const { return share < 0.5F ? before : after; }
};

/// Nothing for the pixels outside the cells, which cover `length` of the axis from `start`.
std::vector<std::optional<Between>> locate(Index pixels, double start, double length, Index cells) {
  std::vector<std::optional<Between>> places(pixels);
  for (Index pixel = 0; pixel < pixels; ++pixel) {
    const double along = ((pixel + 0.5) / pixels - start) / length;
    if (along < 0 || along > 1) continue;
    const double position = std::clamp(along * cells - 0.5, 0.0, cells - 1.0);
    const auto before = static_cast<Index>(position);
    places[pixel] = Between{before, std::min(before + 1, cells - 1), static_cast<float>(position - before)};
  }
  return places;
}

/// `shade` gives the colour of a pixel within the region, from its own and its row and column.
template <class Shade>
Image paint(const Image& photo, const Region& region, const Shape& cells, const Shade& shade) {
  const auto [height, width] = photo.size();
  const auto rows = locate(height, region.top, region.height, cells[0]);
  const auto columns = locate(width, region.left, region.width, cells[1]);
  const Index step = photo.channels() / 3;
  Canvas canvas(photo.size(), 3);
  for (Index y = 0; y < height; ++y) {
    const std::uint8_t* in = photo.row(y).data();
    std::uint8_t* out = canvas.row(y);
    for (const std::optional<Between>& column : columns) {
      const Colour own{static_cast<float>(in[0]), static_cast<float>(in[step]),
                       static_cast<float>(in[2 * step])};
      const std::optional<Between>& row = rows[y];
      for (const float sample : row&& column ? shade(own, *row, *column) : grey(own, 0.3F))
        *out++ = static_cast<std::uint8_t>(sample);
      in += photo.channels();
    }
  }
  return canvas.image();
}

}  // namespace

Image with_long_side(const Image& image, Index side) {
  const auto [height, width] = image.size();
  const Index longest = std::max(height, width);
  const auto scaled = [&](Index length) {
    return std::max<Index>((length * side + longest / 2) / longest, 1);
  };
  if (side != longest) return resize_image(image, {scaled(height), scaled(width)}, Filter::bicubic);
  // The original may be a view of its caller's memory.
  Canvas copy(image.size(), image.channels());
  for (Index y = 0; y < height; ++y) std::ranges::copy(image.row(y), copy.row(y));
  return copy.image();
}

Image heat_over(const Image& photo, const Region& region, const Tensor& map) {
  return paint(photo, region, map.shape(), [&](const Colour& own, const Between& row, const Between& column) {
    const auto along = [&](Index cell_row) {
      const float* cells = map.data() + cell_row * map.shape()[1];
      return std::lerp(cells[column.before], cells[column.after], column.share);
    };
    const float heat = std::clamp(std::lerp(along(row.before), along(row.after), row.share), 0.0F, 1.0F);
    // The photo loses most of its colour, which could pass for heat.
    return mix(mix(own, grey(own, 1), 0.6F), heat_colour(heat), 0.4F + 0.25F * heat);
  });
}

Image colours_over(const Image& photo, const Region& region, const Tensor& components) {
  const Index cells = components.size() / 3;
  std::vector<Colour> colours(cells);
  for (Index channel = 0; channel < 3; ++channel) {
    const auto value = [&](Index cell) { return components.data()[3 * cell + channel]; };
    float squares = 0;
    for (Index cell = 0; cell < cells; ++cell) squares += value(cell) * value(cell);
    // Scaling by the deviation keeps a few extreme cells from turning all the others grey.
    const float deviation = std::sqrt(squares / static_cast<float>(cells));
    for (Index cell = 0; cell < cells; ++cell)
      colours[cell][channel] = 127.5F * (1 + (deviation > 0 ? std::tanh(value(cell) / deviation) : 0));
  }
  const Shape& shape = components.shape();
  return paint(photo, region, shape, [&](const Colour& own, const Between& row, const Between& column) {
    return mix(grey(own, 1), colours[row.nearest() * shape[1] + column.nearest()], 0.7F);
  });
}

}  // namespace foveal
