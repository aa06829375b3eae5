#pragma once

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/dot.h"
#include "backends/cpu/simd/rows.h"
#include "core/arithmetic.h"

/// The one matrix-product core. A tile keeps the sums for a few rows and one panel's columns in registers
/// over the whole dot product, then scales and stores them once.
///
/// Every element is summed in the same order by tiles of any size. A result therefore does not depend on how
/// the rows were shared out, which makes it the same in any batch and with any number of threads.
namespace foveal::cpu::FOVEAL_ISA {

/// What the tiles of one Multiply have in common.
struct Sweep {
  const std::byte* left;
  const float* words;
  Index segments, segment_bytes, segment_stride;
  Index scale_stride;
  /// The column's scale and bias, each times its gate.
  const float* factors;
  const float* offsets;
  bool relu;
  Index out_stride;
  /// The next panel is fetched a little at a time, spread over all the tiles.
  const std::byte* prefetch;
  Index prefetch_step;
};

inline constexpr Index kWordBytes = sizeof(float);
inline constexpr Index kWordsPerRound = 4;

/// kStep is the bytes from one word of a row to the next.
template <class Dot, Index kStep, int kRows, int kVectors>
HWY_NOINLINE void tile(Sweep& sweep, const Index* row_offsets, const float* row_scales, const float* residual,
                       float* out) {
  typename Dot::Sum sums[kRows][kVectors];
  FOVEAL_UNROLL for (int i = 0; i < kRows; ++i) {
    FOVEAL_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = Dot::start();
    FOVEAL_UNROLL for (Index j = 0; j < kVectors * kLanes; j += 16) {
      __builtin_prefetch((residual != nullptr ? residual : out) + i * sweep.out_stride + j);
    }
  }

  const std::byte* rows[kRows];
  FOVEAL_UNROLL for (int i = 0; i < kRows; ++i) rows[i] = sweep.left + row_offsets[i];
  const float* words = sweep.words;
  const auto step = [&](Index at) FOVEAL_INLINE {
    Floats columns[kVectors];
    FOVEAL_UNROLL for (int j = 0; j < kVectors; ++j) columns[j] = hn::Load(kFloats, words + j * kLanes);
    FOVEAL_UNROLL for (int i = 0; i < kRows; ++i) {
      float word;
      std::memcpy(&word, rows[i] + at, sizeof word);
      const Floats repeated = splat(word);
      FOVEAL_UNROLL for (int j = 0; j < kVectors; ++j) Dot::add_products(sums[i][j], repeated, columns[j]);
    }
    words += kPanelWidth<Dot>;
  };

  const std::byte* prefetch = sweep.prefetch;
  for (Index segment = 0; segment < sweep.segments; ++segment) {
    Index at = segment * sweep.segment_stride;
    const Index end = at + sweep.segment_bytes;
    for (; at + kWordsPerRound * kStep <= end; at += kWordsPerRound * kStep) {
      __builtin_prefetch(prefetch += sweep.prefetch_step, 0, 2);
      FOVEAL_UNROLL for (Index word = 0; word < kWordsPerRound; ++word) step(at + word * kStep);
    }
    for (; at < end; at += kStep) step(at);
  }
  sweep.prefetch = prefetch;

  const Sweep s = sweep;  // A copy, which the stores cannot alias.
  FOVEAL_UNROLL for (int i = 0; i < kRows; ++i) {
    const Floats row_scale = splat(row_scales[i * s.scale_stride]);
    FOVEAL_UNROLL for (int j = 0; j < kVectors; ++j) {
      const Whole at{j * kLanes};
      Floats y = hn::MulAdd(Dot::total(sums[i][j]) * row_scale, at.load(s.factors), at.load(s.offsets));
      if (residual != nullptr) y += at.load(residual + i * s.out_stride);
      at.store(s.relu ? at_least(y, 0) : y, out + i * s.out_stride);
    }
  }
}

using Tile = void (*)(Sweep&, const Index*, const float*, const float*, float*);

template <class Dot, Index kStep, int kRows, int kVectors = Dot::kVectors>
HWY_INLINE Tile tile_of_width(Index vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return tile_of_width<Dot, kStep, kRows, kVectors - 1>(vectors);
  }
  return tile<Dot, kStep, kRows, kVectors>;
}

template <class Dot, Index kStep, int kRows = Dot::kRows>
HWY_INLINE Tile tile_for(Index rows, Index vectors) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return tile_for<Dot, kStep, kRows - 1>(rows, vectors);
  }
  return tile_of_width<Dot, kStep, kRows>(vectors);
}

inline void copy_rows(const Matrix& from, float* to, Index to_stride) {
  for (Index row = 0; row < from.rows; ++row) {
    along(from.columns, [&](auto at) FOVEAL_INLINE {
      at.store(at.load(from.data + row * from.stride), to + row * to_stride);
    });
  }
}

/// The part of the epilogue that waits until some rows are stored, and finds them still in the first cache.
HWY_INLINE void finish_rows(const Multiply& job, Index first, Index rows) {
  float* out = job.out + first * job.out_stride;
  const Matrix done{out, rows, job.columns, job.out_stride};
  if (job.activation != Function::identity && job.activation != Function::relu)
    apply_to_rows(job.activation, done, out);
  if (job.column_sums != nullptr) add_columns(job.summand, done, job.column_sums);
}

template <class Dot>
void multiply(const Multiply& job) {
  constexpr Index kWidth = kPanelWidth<Dot>;
  constexpr Index kPanelStep = kWidth * kWordBytes;
  const auto* scales = reinterpret_cast<const float*>(job.panel);
  HWY_ALIGN float factors[kWidth];
  HWY_ALIGN float offsets[kWidth];
  along(job.columns, [&](auto at) FOVEAL_INLINE {
    const Floats gate = job.gate != nullptr ? at.load(job.gate) : splat(1);
    hn::Store(at.load(scales) * gate, kFloats, factors + at.offset);
    hn::Store(job.bias != nullptr ? at.load(job.bias) * gate : zeros(), kFloats, offsets + at.offset);
  });

  // Tiles write whole vectors, so a ragged last panel goes by way of a buffer.
  const bool ragged = job.columns % kLanes != 0;
  HWY_ALIGN float buffer[Dot::kRows * kWidth];
  if (ragged) std::memset(buffer, 0, sizeof buffer);

  const Index words = divide_up(job.segment_length, Dot::kPerWord);
  const Index tiles = divide_up(job.rows, Dot::kRows);
  const Index rounds = tiles * job.segments * (words / kWordsPerRound);
  Sweep sweep{.left = job.left,
              .words = scales + kWidth,
              .segments = job.segments,
              .segment_bytes = words * (job.left_in_panels ? kPanelStep : kWordBytes),
              .segment_stride = job.segment_stride,
              .scale_stride = job.scale_stride,
              .factors = factors,
              .offsets = offsets,
              .relu = job.activation == Function::relu,
              .out_stride = ragged ? kWidth : job.out_stride,
              .prefetch = job.panel + job.prefetch_bytes,
              .prefetch_step = rounds == 0 ? 0 : HWY_MIN(divide_up(job.prefetch_bytes, rounds), 64)};

  const Index vectors = divide_up(job.columns, kLanes);
  for (Index row = 0; row < job.rows;) {
    // The last two tiles share their rows evenly, since a tile of one or two rows waits on its own sums.
    const Index left = job.rows - row;
    const Index rows = left >= 2 * Dot::kRows ? Dot::kRows : left > Dot::kRows ? (left + 1) / 2 : left;
    float* out = job.out + row * job.out_stride;
    const float* residual = job.residual != nullptr ? job.residual + row * job.out_stride : nullptr;
    if (ragged && residual != nullptr) {
      copy_rows({residual, rows, job.columns, job.out_stride}, buffer, kWidth);
      residual = buffer;
    }
    const Tile run = job.left_in_panels ? tile_for<Dot, kPanelStep>(rows, vectors)
                                        : tile_for<Dot, kWordBytes>(rows, vectors);
    run(sweep, job.row_offsets + row, job.row_scales + row * job.scale_stride, residual,
        ragged ? buffer : out);
    if (ragged) copy_rows({buffer, rows, job.columns, kWidth}, out, job.out_stride);
    finish_rows(job, row, rows);
    row += rows;
  }
}

}  // namespace foveal::cpu::FOVEAL_ISA
