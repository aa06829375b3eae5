#include "image/resample_kernels.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace foveal::FOVEAL_ISA {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void blend(const std::uint8_t* in, const std::int32_t* weights, std::int64_t rows, std::int64_t length,
           std::uint8_t* out) {
  constexpr int vectors = 4;
  constexpr hn::CappedTag<std::int32_t, resample_block / vectors> wide;
  constexpr hn::Rebind<std::uint8_t, decltype(wide)> narrow;
  constexpr std::int64_t lanes = hn::MaxLanes(wide);

  for (std::int64_t i = 0; i < length; i += vectors * lanes) {
    hn::Vec<decltype(wide)> sums[vectors];
#pragma GCC unroll 4
    for (auto& sum : sums) sum = hn::Set(wide, 1 << (weight_bits - 1));
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto weight = hn::Set(wide, weights[row]);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) {
        const auto samples = hn::PromoteTo(wide, hn::LoadU(narrow, in + row * length + i + v * lanes));
        sums[v] = hn::Add(sums[v], hn::Mul(samples, weight));
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      hn::StoreU(hn::DemoteTo(narrow, hn::ShiftRight<weight_bits>(sums[v])), narrow, out + i + v * lanes);
    }
  }
}

constexpr int tile = 16;

/// Interleaving the first half of the rows with the second rotates the eight bits of a byte's (row, column)
/// by one place, so four rounds exchange row and column.
HWY_INLINE void transpose_tile(const std::uint8_t* in, std::int64_t in_stride, std::uint8_t* out,
                               std::int64_t out_stride) {
  constexpr hn::Full128<std::uint8_t> bytes;
  hn::Vec<decltype(bytes)> rounds[5][tile];
#pragma GCC unroll 16
  for (int row = 0; row < tile; ++row) rounds[0][row] = hn::LoadU(bytes, in + row * in_stride);
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
#pragma GCC unroll 8
    for (int row = 0; row < tile / 2; ++row) {
      const auto upper = rounds[round][row];
      const auto lower = rounds[round][row + tile / 2];
      rounds[round + 1][2 * row] = hn::InterleaveLower(bytes, upper, lower);
      rounds[round + 1][2 * row + 1] = hn::InterleaveUpper(bytes, upper, lower);
    }
  }
#pragma GCC unroll 16
  for (int row = 0; row < tile; ++row) hn::StoreU(rounds[4][row], bytes, out + row * out_stride);
}

void transpose(const std::uint8_t* in, std::int64_t rows, std::int64_t columns, std::uint8_t* out) {
  for (std::int64_t y = 0; y < rows; y += tile) {
    for (std::int64_t x = 0; x < columns; x += tile) {
      transpose_tile(in + y * columns + x, columns, out + x * rows + y, rows);
    }
  }
}

}  // namespace

const ResampleKernels resample_kernels{blend, transpose};

}  // namespace foveal::FOVEAL_ISA
HWY_AFTER_NAMESPACE();
