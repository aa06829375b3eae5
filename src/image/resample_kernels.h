#pragma once

#include <cstdint>

#include "core/isa.h"

namespace foveal {

/// Weights are fixed-point numbers with this many bits after the point, as Pillow's are.
constexpr int weight_bits = 22;

/// The kernels have no tails: their lengths are multiples of this.
constexpr std::int64_t resample_block = 32;

struct ResampleKernels {
  /// out[i] is the sum over `rows` rows of weights[row] * in[row * length + i], rounded and clamped.
  void (*blend)(const std::uint8_t* in, const std::int32_t* weights, std::int64_t rows, std::int64_t length,
                std::uint8_t* out);
  /// [rows, columns] to [columns, rows].
  void (*transpose)(const std::uint8_t* in, std::int64_t rows, std::int64_t columns, std::uint8_t* out);
};

#define FOVEAL_DECLARE(isa)                      \
  namespace isa {                                \
  extern const ResampleKernels resample_kernels; \
  }
FOVEAL_FOR_EACH_ISA(FOVEAL_DECLARE)
#undef FOVEAL_DECLARE

}  // namespace foveal
