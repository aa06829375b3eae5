#include "text.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

namespace foveal::cli {
namespace {

std::string valid_utf8(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return std::string(text);
  return nlohmann::json::parse(json_string(text)).get<std::string>();
}

/// The code of one character, from its valid UTF-8.
unsigned decode(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character[0]);
  unsigned code = lead & (0x7FU >> std::countl_one(lead));
  for (const char byte : character.substr(1)) code = code << 6 | (byte & 0x3F);
  return code;
}

bool is_control(unsigned code) { return code < 0x20 || (code >= 0x7F && code < 0xA0); }

bool changes_direction(unsigned code) {
  return (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

std::string spell_out_controls(std::string_view text, bool keep_line_breaks) {
  const std::string valid = valid_utf8(text);
  std::string result;
  for (std::string_view rest = valid; !rest.empty();) {
    const int length = std::max(1, std::countl_one(static_cast<unsigned char>(rest[0])));
    const std::string_view character = rest.substr(0, length);
    const unsigned code = decode(character);
    if ((is_control(code) || changes_direction(code)) && (code != '\n' || !keep_line_breaks)) {
      result += fmt::format("\\u{:04x}", code);
    } else {
      result += character;
    }
    rest.remove_prefix(length);
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) { return spell_out_controls(text, false); }

std::string printable_lines(std::string_view text) { return spell_out_controls(text, true); }

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

std::string csv_field(std::string_view text, std::string_view guard) {
  std::string field = "\"";
  const std::size_t first = text.find_first_not_of(' ');
  if (first != std::string_view::npos && text.find_first_of("=+-@\t\r\n") == first) field += guard;
  for (const char c : valid_utf8(text)) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

std::string abbreviate(double count) {
  for (const char* prefix : {"", " k", " M", " G"}) {
    if (count < 999.5) return fmt::format("{:.3g}{}", count, prefix);
    count /= 1000;
  }
  return fmt::format("{:.3g} T", count);
}

std::string describe(const Engine& engine) {
  return fmt::format("{} operands, {}, {}", engine.operands, engine.hardware,
                     count_of(engine.threads, "thread"));
}

std::string count_of(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace foveal::cli
