#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.h"
#include "foveal/image.h"
#include "image/canvas.h"
#include "image/decoder.h"
#include "image/fitting.h"
#include "image/resampler.h"
#include "image/samples.h"

namespace foveal {
namespace {

/// Rows in the order a file stores them.
struct Picture {
  Size stored_size;
  Index channels;
  Orientation orientation;
  RowSource next_row;
  /// The stored size before any shrinking by the decoder, which rounds the proportions.
  Size full_size = stored_size;
};

void check_preprocessing(const Preprocessing& preprocessing) {
  const Index channels = std::ssize(preprocessing.mean);
  check((channels == 1 || channels == 3) && std::ssize(preprocessing.deviation) == channels,
        "pictures give 1 or 3 channels, but the preprocessing has {} means and {} deviations", channels,
        preprocessing.deviation.size());
  check(preprocessing.crop_fraction > 0, "the crop fraction must be positive");
  const Size size = preprocessing.size;
  const Size box = preprocessing.resize_box();
  check(std::min({size.height, size.width, box.height, box.width}) > 0,
        "cannot resize to {}x{} and crop to {}x{}", box.height, box.width, size.height, size.width);
}

void check_arguments(const Preprocessing& preprocessing, std::span<float> chw) {
  check_preprocessing(preprocessing);
  const Index channels = std::ssize(preprocessing.mean);
  const Size size = preprocessing.size;
  check(std::ssize(chw) == element_count({channels, size.height, size.width}),
        "preprocessing gives [{}, {}, {}], but there is room for {} values", channels, size.height,
        size.width, chw.size());
}

/// Python's round(): ties go to the even side.
Index round_to_even(double value) { return std::llrint(value); }

Size resized_size(Size size, const Preprocessing& preprocessing) {
  const Size box = preprocessing.resize_box();
  if (preprocessing.fit == Fit::squash) return box;
  if (preprocessing.fit == Fit::short_edge && box.height == box.width) {
    const Index short_edge = std::min(size.height, size.width);
    return {box.height * size.height / short_edge, box.width * size.width / short_edge};
  }
  const double down = static_cast<double>(size.height) / box.height;
  const double across = static_cast<double>(size.width) / box.width;
  const double ratio = preprocessing.fit == Fit::contain ? std::max(down, across) : std::min(down, across);
  const auto scaled = [&](Index side) { return std::max<Index>(round_to_even(side / ratio), 1); };
  return {scaled(size.height), scaled(size.width)};
}

/// A decoder's shrinking aliases, so it leaves some of the way to the filter.
Index harmless_shrink(Size size, const Preprocessing& preprocessing) {
  const Size resized = resized_size(size, preprocessing);
  return std::min(2 * size.height / (3 * resized.height), 2 * size.width / (3 * resized.width));
}

/// The centre crop along one axis. A crop longer than the picture leaves a border.
struct Crop {
  Range kept;
  Index border_before;
};

Crop centre_crop(Index resized, Index wanted, CropRounding rounding) {
  const double half = (resized - wanted) / 2.0;
  Index start = std::floor(half);
  if (rounding == CropRounding::half_to_even) start = half < 0 ? std::ceil(half) : round_to_even(half);
  return {{std::max<Index>(start, 0), std::min(start + wanted, resized)}, std::max<Index>(-start, 0)};
}

/// The part of a resized picture that the crop keeps, still in its stored orientation.
struct Resized {
  std::vector<std::uint8_t> samples;
  Index channels;
  Orientation orientation;
  Crop rows;
  Crop columns;
};

/// A picture is never turned upright at full size. Its taps are turned instead, which gives the same sums.
Resized resize(const Picture& picture, const Preprocessing& preprocessing) {
  static const Isa isa = default_isa();
  const Orientation orientation = picture.orientation;
  const Size size = orientation.turned(picture.stored_size);
  const Size resized = resized_size(orientation.turned(picture.full_size), preprocessing);
  const Crop rows = centre_crop(resized.height, preprocessing.size.height, preprocessing.crop_rounding);
  const Crop columns = centre_crop(resized.width, preprocessing.size.width, preprocessing.crop_rounding);

  Taps vertical(preprocessing.filter, size.height, resized.height, rows.kept);
  Taps horizontal(preprocessing.filter, size.width, resized.width, columns.kept);
  if (orientation.transpose) std::swap(vertical, horizontal);
  if (orientation.reverse_rows) vertical.reverse();
  if (orientation.reverse_columns) horizontal.reverse();
  // Pillow resamples an upright picture horizontally first, unless it is very tall and shrinks.
  const bool very_tall = size.height > 100 * size.width && resized.height < size.height;
  const FirstPass first = very_tall == orientation.transpose ? FirstPass::horizontal : FirstPass::vertical;

  const Index channels = std::min<Index>(picture.channels, std::ssize(preprocessing.mean));
  std::vector<std::uint8_t> grey(channels < picture.channels ? picture.stored_size.width : 0);
  const RowSource next_grey_row = [&] {
    rgb_to_grey(picture.next_row(), std::ssize(grey), grey.data());
    return grey.data();
  };
  return {resample(grey.empty() ? picture.next_row : next_grey_row, channels, std::move(horizontal),
                   std::move(vertical), first, isa),
          channels, orientation, rows, columns};
}

/// The normalised value of each 8-bit sample, rounded at the steps where transformers rounds.
std::array<float, 256> normalised_samples(const Preprocessing& preprocessing, Index channel) {
  std::array<float, 256> values{};
  for (int sample = 0; sample < 256; ++sample) {
    values[sample] = (static_cast<float>(sample * preprocessing.rescale) - preprocessing.mean[channel]) /
                     preprocessing.deviation[channel];
  }
  return values;
}

Index border_sample(const Preprocessing& preprocessing, Index channel) {
  if (preprocessing.fit != Fit::contain) return 0;
  return std::clamp<Index>(round_to_even(255 * preprocessing.mean[channel]), 0, 255);
}

/// Turns the resized pixels upright, and sets them on their border.
Image place(const Resized& resized, const Preprocessing& preprocessing) {
  const Size size = preprocessing.size;
  const Index channels = std::ssize(preprocessing.mean);
  const Size kept{resized.rows.kept.size(), resized.columns.kept.size()};
  const UprightLayout layout(resized.orientation.turned(kept), resized.channels, resized.orientation);
  Canvas canvas(size, channels);
  for (Index channel = 0; channel < channels; ++channel) {
    std::uint8_t* plane = canvas.row(0) + channel;
    if (kept != size) {
      const std::uint8_t border = border_sample(preprocessing, channel);
      for (Index i = 0; i < size.height * size.width; ++i) plane[i * channels] = border;
    }
    const std::uint8_t* samples = resized.samples.data() + channel % resized.channels;
    for (Index y = 0; y < kept.height; ++y) {
      std::uint8_t* row =
          canvas.row(resized.rows.border_before + y) + resized.columns.border_before * channels;
      for (Index x = 0; x < kept.width; ++x) row[x * channels + channel] = samples[layout.offset(y, x)];
    }
  }
  return canvas.image();
}

/// Most pictures are upright, need no border and have the model's channels, and so are not copied.
Image fit(const Picture& picture, const Preprocessing& preprocessing) {
  const auto resized = std::make_shared<const Resized>(resize(picture, preprocessing));
  const Size kept{resized->rows.kept.size(), resized->columns.kept.size()};
  const bool in_place = resized->orientation == Orientation{} && kept == preprocessing.size &&
                        resized->channels == std::ssize(preprocessing.mean);
  return in_place ? Image({resized, resized->samples.data()}, kept, resized->channels)
                  : place(*resized, preprocessing);
}

}  // namespace

Image fit_image(const Image& image, const Preprocessing& preprocessing) {
  check_preprocessing(preprocessing);
  check(image.size() != Size{}, "the image is empty");
  const bool fits = image.size() == preprocessing.size && image.size() == preprocessing.resize_box() &&
                    image.channels() == std::ssize(preprocessing.mean);
  if (fits) return image;
  Index y = 0;
  return fit({image.size(), image.channels(), {}, [&] { return image.row(y++).data(); }}, preprocessing);
}

Image fit_file(const std::filesystem::path& path, const Preprocessing& preprocessing) {
  check_preprocessing(preprocessing);
  Image fitted;
  decode_file(path, [&](Decoder& decoder) {
    const Size full_size = decoder.stored_size();
    if (preprocessing.fast_decode)
      decoder.shrink(harmless_shrink(decoder.orientation().turned(full_size), preprocessing));
    Index rows_left = decoder.stored_size().height;
    const RowSource next_row = [&] {
      --rows_left;
      return decoder.next_row();
    };
    fitted = fit({decoder.stored_size(), decoder.channels(), decoder.orientation(), next_row, full_size},
                 preprocessing);
    // A file that is cut short below the crop is as damaged as any other.
    while (rows_left > 0) next_row();
  });
  return fitted;
}

Placement placement_of(Size upright, const Preprocessing& preprocessing) {
  const Size resized = resized_size(upright, preprocessing);
  const auto start = [&](Index length, Index wanted) {
    const Crop crop = centre_crop(length, wanted, preprocessing.crop_rounding);
    return crop.kept.begin - crop.border_before;
  };
  return {resized, start(resized.height, preprocessing.size.height),
          start(resized.width, preprocessing.size.width)};
}

void normalise(const Image& fitted, const Preprocessing& preprocessing, std::span<float> chw) {
  check_arguments(preprocessing, chw);
  const Size size = preprocessing.size;
  const Index channels = std::ssize(preprocessing.mean);
  check(fitted.size() == size && fitted.channels() == channels,
        "the picture has not been fitted to the model");
  float* out = chw.data();
  for (Index channel = 0; channel < channels; ++channel) {
    const std::array<float, 256> values = normalised_samples(preprocessing, channel);
    for (Index y = 0; y < size.height; ++y) {
      const std::uint8_t* samples = fitted.row(y).data() + channel;
      for (Index x = 0; x < size.width; ++x) *out++ = values[samples[x * channels]];
    }
  }
}

Image resize_image(const Image& image, Size size, Filter filter) {
  const std::vector<float> unused(image.channels(), 1);
  return fit_image(image, {.size = size, .mean = unused, .deviation = unused, .filter = filter});
}

void preprocess(const Image& image, const Preprocessing& preprocessing, std::span<float> chw) {
  normalise(fit_image(image, preprocessing), preprocessing, chw);
}

void preprocess_file(const std::filesystem::path& path, const Preprocessing& preprocessing,
                     std::span<float> chw) {
  normalise(fit_file(path, preprocessing), preprocessing, chw);
}

}  // namespace foveal
