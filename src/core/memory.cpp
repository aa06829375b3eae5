#include "core/memory.h"

#include <sys/mman.h>

#include <cstdlib>

#include "core/check.h"

namespace foveal {
namespace {

constexpr std::size_t kHugePage = 2 << 20;

std::shared_ptr<std::byte> allocate(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) {
    fail("out of memory: could not allocate {} MiB", bytes >> 20);
  }
#ifdef MADV_HUGEPAGE
  void* first_page = memory;
  std::size_t rest = bytes;
  if (std::align(kHugePage, kHugePage, first_page, rest) != nullptr) madvise(first_page, rest, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(memory), [](std::byte* block) { std::free(block); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate_host(std::size_t bytes) {
  return allocate(bytes, bytes >= kHugePage ? kHugePage : kAlignment);
}

std::shared_ptr<std::byte> allocate_briefly(std::size_t bytes) { return allocate(bytes, 64); }

}  // namespace foveal
