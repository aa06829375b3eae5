#include "core/cores.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "core/arithmetic.h"

namespace foveal {
namespace {

namespace fs = std::filesystem;

int allowed_cores() {
#ifdef __linux__
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
#endif
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

/// Version 2 of cgroups writes "max" for no quota, and version 1 writes -1.
std::optional<int> quota_of(const fs::path& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(divide_up(quota, period));
}

}  // namespace

std::optional<int> cpu_quota(const fs::path& mount, const fs::path& group) {
  fs::path folder = mount;
  std::optional<int> tightest = quota_of(folder);
  for (const fs::path& part : group.relative_path()) {
    folder /= part;
    if (const auto quota = quota_of(folder)) tightest = std::min(*quota, tightest.value_or(*quota));
  }
  return tightest;
}

int default_thread_count() {
  int count = allowed_cores();
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // "id:controllers:path"
    const bool unified = line.starts_with("0::");
    if (!unified && line.find("cpu,") == std::string::npos && line.find("cpu:") == std::string::npos)
      continue;
    const std::string group = line.substr(line.find(':', line.find(':') + 1) + 1);
    count =
        std::min(count, cpu_quota(unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu", group).value_or(count));
  }
  if (const char* text = std::getenv("OMP_NUM_THREADS")) {
    if (const int limit = std::atoi(text); limit > 0) count = std::min(count, limit);
  }
  return count;
}

}  // namespace foveal
