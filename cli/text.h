#pragma once

#include <string>
#include <string_view>

#include "foveal/program.h"

// File names and labels can hold any bytes. Each of the first four functions makes them safe for one
// destination, and replaces invalid UTF-8 with U+FFFD.

namespace foveal::cli {

/// For a terminal: spells out control characters, and those that reorder text, as in "\u001b".
std::string printable(std::string_view text);
/// The same, but keeps the line breaks.
std::string printable_lines(std::string_view text);

/// A quoted JSON string, in ASCII.
std::string json_string(std::string_view text);

/// A quoted CSV field. `guard` goes in front of text that a spreadsheet would take for a formula.
std::string csv_field(std::string_view text, std::string_view guard = "'");

/// Three digits and a prefix, as in "86.6 M".
std::string abbreviate(double count);

/// Such as "int16 operands, avx2, 8 threads".
std::string describe(const Engine& engine);

/// "1 image", "2 images".
std::string count_of(Index count, std::string_view noun);

}  // namespace foveal::cli
