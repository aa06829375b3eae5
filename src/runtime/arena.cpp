#include "runtime/arena.h"

#include <algorithm>
#include <vector>

#include "core/arithmetic.h"
#include "core/memory.h"

namespace foveal {

// Largest first, each into the lowest gap that fits. Layers of equal shape thereby reuse the same addresses,
// which keeps them in cache.
std::size_t lay_out(std::span<Block> blocks) {
  std::vector<Block*> waiting;
  for (Block& block : blocks) {
    if (block.bytes > 0) waiting.push_back(&block);
  }
  std::ranges::stable_sort(waiting, std::ranges::greater(), &Block::bytes);

  std::vector<const Block*> placed;  // By offset.
  std::size_t total = 0;
  for (Block* block : waiting) {
    block->offset = 0;
    for (const Block* other : placed) {
      if (other->last_step < block->first_step || block->last_step < other->first_step) continue;
      if (block->offset + block->bytes <= other->offset) break;
      block->offset =
          std::max<std::size_t>(block->offset, round_up(other->offset + other->bytes, kAlignment));
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Block::offset), block);
    total = std::max(total, block->offset + block->bytes);
  }
  return total;
}

}  // namespace foveal
