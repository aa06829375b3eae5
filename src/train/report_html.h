#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "foveal/image.h"

// The pieces that a report's sections are written with.

namespace foveal::html {

/// Any bytes, as text for an element or a quoted attribute.
std::string escaped(std::string_view text);

/// The same for an element, set apart so that right-to-left text cannot reorder its neighbours.
std::string isolated(std::string_view text);

/// On one line, which is cut short if need be and shows the whole when pointed at.
std::string clipped(std::string_view text);

/// "93.5%", or a dash for nothing. Only all is 100%, and only none is 0%.
std::string percent(std::optional<double> fraction);

/// "12,345".
std::string grouped(Index count);

/// A table cell with a percentage over a bar of that length.
std::string bar(std::optional<double> fraction);

/// A file's contents as a URL, given a type such as "image/png".
std::string data_url(std::string_view type, std::string_view bytes);

/// An <img> that holds a small copy of the picture.
std::string thumbnail(const Image& image);

/// A page up to its heading. It may run no script and load nothing.
std::string page_start(std::string_view title, std::string_view more_style = {});

/// The errors of the images that were skipped, and the end of the page.
std::string page_end(std::span<const std::string> skipped);

}  // namespace foveal::html
