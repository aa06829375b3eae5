#include "console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "core/check.h"
#include "text.h"

namespace foveal::cli {
namespace {

bool status_is_shown = false;

bool put(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void print(std::string_view text) {
  static const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  if (is_terminal) clear_status();
  if (!(is_terminal ? put(stdout, printable_lines(text)) : put(stdout, text))) {
    fail("could not write to standard output: {}", std::generic_category().message(errno));
  }
}

void print_fields(const std::vector<std::pair<std::string_view, std::string>>& fields) {
  std::size_t width = 0;
  for (const auto& field : fields) width = std::max(width, field.first.size());
  std::string text;
  for (const auto& [name, value] : fields) text += fmt::format("{:{}}  {}\n", name, width, printable(value));
  print(text);
}

void say(std::string_view message) {
  clear_status();
  put(stderr, printable_lines(message) + '\n');
}

void complain(std::string_view message) { say(fmt::format("foveal: {}", message)); }

bool has_status_line() {
  static const bool answer = [] {
    const char* terminal = std::getenv("TERM");
    return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
  }();
  return answer;
}

void show_status(std::string_view text) {
  if (!has_status_line()) return;
  put(stderr, fmt::format("\r{:.{}}\x1b[K", printable(text), terminal_width() - 1));
  status_is_shown = true;
}

void clear_status() {
  if (std::exchange(status_is_shown, false)) put(stderr, "\r\x1b[K");
}

}  // namespace foveal::cli
