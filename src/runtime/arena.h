#pragma once

#include <cstddef>
#include <span>

namespace foveal {

/// Memory that is needed from one step to another, both included.
struct Block {
  std::size_t bytes = 0;
  int first_step = 0;
  int last_step = 0;
  std::size_t offset = 0;
};

/// Gives each block an aligned offset so that no two that are needed at once overlap. Returns the total size.
std::size_t lay_out(std::span<Block> blocks);

}  // namespace foveal
