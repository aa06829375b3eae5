#include "train/report_html.h"

#include <glib.h>
#include <png.h>

#include <algorithm>

#include "core/check.h"
#include "image/fitting.h"
#include "train/report_style.h"

namespace foveal::html {
namespace {

constexpr Index thumbnail_side = 160;
constexpr std::size_t listed_failures = 100;

/// Copies and frees a string that GLib made.
std::string taken(char* text) { return std::unique_ptr<char, void (*)(void*)>(text, g_free).get(); }

/// libvips's own writers start threads, which hang after a fork.
std::string encode_png(const Image& image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(image.size().width),
                .height = static_cast<png_uint_32>(image.size().height),
                .format = image.channels() == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, 0);
  const std::uint8_t* top = image.row(0).data();
  const Index stride = png.height > 1 ? image.row(1).data() - top : 0;
  // libpng wants the lowest address, which is the last row's if the stride is negative.
  const std::uint8_t* start = std::min(top, image.row(png.height - 1).data());
  const int written = png_image_write_to_memory(&png, bytes.data(), &size, 0, start, stride, nullptr);
  check(written != 0, "could not encode a thumbnail: {}", png.message);
  bytes.resize(size);
  return bytes;
}

std::string skipped_section(std::span<const std::string> skipped) {
  if (skipped.empty()) return {};
  const std::size_t shown = std::min(skipped.size(), listed_failures);
  std::string items;
  for (const std::string& failure : skipped.first(shown))
    items += fmt::format("<li>{}</li>\n", isolated(failure));
  if (shown < skipped.size()) items += fmt::format("<li>and {} more</li>", grouped(skipped.size() - shown));
  return fmt::format("<h2>Skipped images</h2><ul>{}</ul>\n", items);
}

}  // namespace

std::string escaped(std::string_view text) {
  if (text.empty()) return {};
  const std::string valid = taken(g_utf8_make_valid(text.data(), text.size()));
  return taken(g_markup_escape_text(valid.data(), std::ssize(valid)));
}

std::string isolated(std::string_view text) { return fmt::format("<bdi>{}</bdi>", escaped(text)); }

std::string clipped(std::string_view text) {
  return fmt::format(R"(<bdi class="clip" title="{0}">{0}</bdi>)", escaped(text));
}

std::string percent(std::optional<double> fraction) {
  if (!fraction) return "–";
  if (*fraction > 0 && *fraction < 0.001) return "&lt;0.1%";
  if (*fraction > 0.999 && *fraction < 1) return "&gt;99.9%";
  return fmt::format("{:.1f}%", 100 * *fraction);
}

std::string grouped(Index count) {
  return count < 1000 ? std::to_string(count) : fmt::format("{},{:03}", grouped(count / 1000), count % 1000);
}

std::string bar(std::optional<double> fraction) {
  return fmt::format(R"(<td class="n bar" style="--part:{:.2f}">{}</td>)", fraction.value_or(0),
                     percent(fraction));
}

std::string data_url(std::string_view type, std::string_view bytes) {
  const auto* data = reinterpret_cast<const guchar*>(bytes.data());
  return fmt::format("data:{};base64,{}", type, taken(g_base64_encode(data, bytes.size())));
}

std::string thumbnail(const Image& image) {
  const auto [height, width] = image.size();
  const Index longest = std::max({height, width, thumbnail_side});
  const auto shrunk = [&](Index side) { return std::max<Index>(side * thumbnail_side / longest, 1); };
  const auto png = encode_png(resize_image(image, {shrunk(height), shrunk(width)}, Filter::bicubic));
  const bool tiny = 2 * std::max(height, width) < thumbnail_side;
  return fmt::format(R"(<img alt=""{} src="{}">)", tiny ? R"( class="tiny")" : "",
                     data_url("image/png", png));
}

std::string page_start(std::string_view title, std::string_view more_style) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0} – Foveal report</title><style>{1}{2}</style></head>
<body><h1><bdi>{0}</bdi></h1>
)",
                     escaped(title), report_style, more_style);
}

std::string page_end(std::span<const std::string> skipped) {
  return skipped_section(skipped) + "</body></html>\n";
}

}  // namespace foveal::html
