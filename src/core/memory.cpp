#include "core/memory.h"

#include <sys/mman.h>

#include <cstdlib>

#include "core/check.h"

namespace foveal {

std::shared_ptr<std::byte> allocate_host(std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kAlignment, bytes) != 0) {
    fail("out of memory: could not allocate {} MiB", bytes >> 20);
  }
#ifdef MADV_HUGEPAGE
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(memory), [](std::byte* block) { std::free(block); }};
}

}  // namespace foveal
