#pragma once

namespace foveal {

enum class Device { cpu, cuda };

/// Where and how a model runs.
struct Options {
  /// The width in bits of the matrix products' operands: 32, 16 or 8. Sums, norms and softmax stay in float.
  int precision = 16;
  /// 0 follows the process's affinity, its CPU quota and OMP_NUM_THREADS.
  int threads = 0;
  Device device = Device::cpu;
};

}  // namespace foveal
