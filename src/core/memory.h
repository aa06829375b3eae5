#pragma once

#include <cstddef>
#include <memory>

namespace foveal {

/// Every buffer starts on a multiple of this, which suits both cache lines and GPU libraries.
inline constexpr std::size_t kAlignment = 256;

/// Uninitialised host memory. Large blocks lie on huge pages where the system has them, and go back to
/// it as soon as they are freed.
std::shared_ptr<std::byte> allocate_host(std::size_t bytes);

/// The same for values that come and go, aligned only to a cache line. The C library can then hand a freed
/// block out again, where a stricter alignment makes it map and clear fresh pages every time.
std::shared_ptr<std::byte> allocate_briefly(std::size_t bytes);

}  // namespace foveal
