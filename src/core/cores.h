#pragma once

#include <filesystem>
#include <optional>

namespace foveal {

/// The least of the cores that the process may run on, its CPU quota and OMP_NUM_THREADS.
int default_thread_count();

/// The tightest CPU quota, in cores rounded up, on `group` and its ancestors under a cgroup mount.
std::optional<int> cpu_quota(const std::filesystem::path& mount, const std::filesystem::path& group);

}  // namespace foveal
