#pragma once

#include <fmt/core.h>

#include <utility>

#include "foveal/error.h"

namespace foveal {

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws unless the condition holds. The arguments are evaluated either way, so hot paths use fail().
template <class... Args>
void check(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail(format, std::forward<Args>(args)...);
}

}  // namespace foveal
