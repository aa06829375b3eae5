#pragma once

#include <stdexcept>

namespace foveal {

/// What Foveal throws for bad input. The message names the file or layer, and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace foveal
