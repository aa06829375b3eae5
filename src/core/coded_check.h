#pragma once

#include <cerrno>
#include <system_error>
#include <utility>

#include "core/check.h"
#include "foveal/coded_error.h"

namespace foveal {

/// fail(), with a code. To reword an error, pass on its code_of().
template <class... Args>
[[noreturn]] void fail_as(std::errc code, fmt::format_string<Args...> format, Args&&... args) {
  throw CodedError(code, fmt::format(format, std::forward<Args>(args)...));
}

/// check(), with a code.
template <class... Args>
void check_as(std::errc code, bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail_as(code, format, std::forward<Args>(args)...);
}

inline std::errc code_of(const std::error_code& error) { return static_cast<std::errc>(error.value()); }

/// Throws if the system refused, and ends the message with ": " and its reason.
template <class... Args>
void check_system(const std::error_code& error, fmt::format_string<Args...> format, Args&&... args) {
  if (!error) return;
  fail_as(code_of(error), "{}: {}", fmt::format(format, std::forward<Args>(args)...), error.message());
}

inline std::error_code errno_code() { return {errno, std::generic_category()}; }

/// The message is only the system's reason, for a caller that puts the file's name in front.
[[noreturn]] inline void fail_with_errno() {
  const std::error_code error = errno_code();
  throw CodedError(code_of(error), error.message());
}

}  // namespace foveal
