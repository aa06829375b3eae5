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
  const float *column_terms, *words;
  Index segments, segment_bytes, segment_stride;
  Index scale_stride;
  /// The column's scale and bias, each times its gate.
  const float* factors;
  const float* offsets;
  bool relu;
  Index out_stride;
  /// Where the next panel's results go. Claiming those lines early hides taking them from another core.
  Index ahead;
  /// The next panel is fetched a little at a time, spread over all the tiles.
  const std::byte* prefetch;
  Index prefetch_step;
};

/// The sums of a tile, as they move along the dot product. kStep is the bytes from one word of a row to the
/// next.
template <class Dot, Index kStep, int kRows, int kVectors>
struct Sums {
  typename Dot::Sum sums[kRows][kVectors];
  const std::byte* rows[kRows];
  const float* words;
  const std::byte* prefetch;

  HWY_INLINE void for_each(const auto& visit) {
    FOVEAL_UNROLL for (int i = 0; i < kRows; ++i) {
      FOVEAL_UNROLL for (int j = 0; j < kVectors; ++j) visit(sums[i][j], i, j);
    }
  }

  HWY_INLINE Floats row_word(int i, Index at) const {
    float word;
    std::memcpy(&word, rows[i] + at, sizeof word);
    return splat(word);
  }

  HWY_INLINE void take_columns(Floats (&columns)[kVectors]) {
    FOVEAL_UNROLL for (int j = 0; j < kVectors; ++j) columns[j] =
        in_register(hn::Load(kFloats, words + j * kLanes));
    words += kPanelWidth<Dot>;
  }

  HWY_INLINE void start(const float* row_terms, const float* column_terms) {
    for_each([&](auto& sum, int i, int j) FOVEAL_INLINE {
      Floats term = terms_for<Dot>(1) > 0 ? hn::Load(kFloats, column_terms + j * kLanes) : zeros();
      if constexpr (Dot::kPaired) term = add_as<typename Dot::SumLane>(term, splat(row_terms[i]));
      sum = Dot::start(term);
    });
  }

  HWY_INLINE void add_word(Index at) {
    Floats b[kVectors];
    take_columns(b);
    FOVEAL_UNROLL for (int i = 0; i < kRows; ++i) add_row<Dot>(sums[i], row_word(i, at), b);
  }

  HWY_INLINE void add_two_words(Index at) {
    if constexpr (!Dot::kPaired) return add_word(at), add_word(at + kStep);
    Floats b0[kVectors];
    Floats b1[kVectors];
    take_columns(b0);
    take_columns(b1);
    for_each([&](auto& sum, int i, int j) FOVEAL_INLINE {
      Dot::add_products(sum, Dot::add_words(row_word(i, at), b1[j]),
                        Dot::add_words(row_word(i, at + kStep), b0[j]));
    });
  }

  HWY_INLINE void add_words(Index at, Index end, Index prefetch_step) {
    constexpr Index kRound = kWordsPerRound * kStep;
    for (const Index last = end - kRound; at <= last; at += kRound) {
      __builtin_prefetch(prefetch += prefetch_step, 0, 2);
      add_two_words(at);
      add_word(at + 2 * kStep);
      add_word(at + 3 * kStep);
    }
    if constexpr (!Dot::kRotated) {
      for (; at < end; at += kStep) add_word(at);
    }
  }

  /// For narrow sums, which go into wide ones in memory after each run.
  HWY_INLINE void add_runs(const Sweep& sweep) {
    constexpr Index kRunBytes = Dot::kRunWords * kStep;
    const Floats ones = hn::BitCast(kFloats, hn::Set(kInts, 0x10001));
    HWY_ALIGN float wide[kRows][kVectors][kLanes];
    for_each([&](auto&, int i, int j) FOVEAL_INLINE { hn::Store(zeros(), kFloats, wide[i][j]); });
    const float* terms = sweep.column_terms;
    for (Index at = 0; at < sweep.segment_bytes; at += kRunBytes, terms += kPanelWidth<Dot>) {
      start(nullptr, terms);
      add_words(at, HWY_MIN(at + kRunBytes, sweep.segment_bytes), sweep.prefetch_step);
      for_each([&](auto& sum, int i, int j) FOVEAL_INLINE {
        auto total = Int16<false>::start(hn::Load(kFloats, wide[i][j]));
        Int16<false>::add_products(total, Dot::bits(sum), ones);
        sum = Dot::start(Int16<false>::bits(total));
        hn::Store(Dot::bits(sum), kFloats, wide[i][j]);
      });
    }
  }
};

/// Where a tile's rows start, in each array that has an entry for each row.
struct TileRows {
  const Index* offsets;
  const float *scales, *terms, *residual;
  float* out;
};

template <class Dot, Index kStep, int kRows, int kVectors>
HWY_NOINLINE void tile(Sweep& sweep, const TileRows& rows) {
  Sums<Dot, kStep, kRows, kVectors> t;
  t.words = sweep.words;
  t.prefetch = sweep.prefetch;
  FOVEAL_UNROLL for (int i = 0; i < kRows; ++i) {
    t.rows[i] = sweep.left + rows.offsets[i];
    FOVEAL_UNROLL for (Index j = 0; j < kVectors * kLanes; j += 16) {
      __builtin_prefetch((rows.residual != nullptr ? rows.residual : rows.out) + i * sweep.out_stride + j);
      __builtin_prefetch(rows.out + i * sweep.out_stride + sweep.ahead + j, 1);
    }
  }

  if constexpr (Dot::kRunWords > 0) {
    t.add_runs(sweep);
  } else {
    t.start(rows.terms, sweep.column_terms);
    for (Index segment = 0, at = 0; segment < sweep.segments; ++segment, at += sweep.segment_stride)
      t.add_words(at, at + sweep.segment_bytes, sweep.prefetch_step);
  }
  sweep.prefetch = t.prefetch;

  const Sweep s = sweep;  // Copies, which the stores cannot alias.
  const TileRows r = rows;
  const auto store = [&](const auto& finish) FOVEAL_INLINE {
    t.for_each([&](auto& sum, int i, int j) FOVEAL_INLINE {
      const Whole column{j * kLanes};
      const Whole at{i * s.out_stride + column.offset};
      const Floats y = Dot::total(sum) * splat(r.scales[i * s.scale_stride]);
      at.store(finish(hn::MulAdd(y, column.load(s.factors), column.load(s.offsets)), at), r.out);
    });
  };
  const float floor = s.relu ? 0 : -__builtin_inff();
  if (r.residual != nullptr) {
    store([&](Floats y, Whole at) FOVEAL_INLINE { return at_least(y + at.load(r.residual), floor); });
  } else {
    store([&](Floats y, Whole) FOVEAL_INLINE { return at_least(y, floor); });
  }
}

using Tile = void (*)(Sweep&, const TileRows&);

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
  // A format with terms never has its left operand in panels, and needs no tiles for that.
  constexpr Index kPanelStep = (Dot::kPaired || Dot::kRotated ? 1 : kWidth) * kWordBytes;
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

  const Index words = words_for<Dot>(job.segment_length);
  const Index tiles = divide_up(job.rows, Dot::kRows);
  const Index rounds = tiles * job.segments * (words / kWordsPerRound);
  Sweep sweep{.left = job.left,
              .column_terms = scales + kWidth,
              .words = scales + first_word<Dot>(job.segments * words),
              .segments = job.segments,
              .segment_bytes = words * (job.left_in_panels ? kPanelStep : kWordBytes),
              .segment_stride = job.segment_stride,
              .scale_stride = job.scale_stride,
              .factors = factors,
              .offsets = offsets,
              .relu = job.activation == Function::relu,
              .out_stride = ragged ? kWidth : job.out_stride,
              .ahead = job.prefetch_bytes > 0 && !ragged ? kWidth : 0,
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
    run(sweep, {job.row_offsets + row, job.row_scales + row * job.scale_stride,
                Dot::kPaired ? job.row_terms + row : nullptr, residual, ragged ? buffer : out});
    if (ragged) copy_rows({buffer, rows, job.columns, kWidth}, out, job.out_stride);
    finish_rows(job, row, rows);
    row += rows;
  }
}

}  // namespace foveal::cpu::FOVEAL_ISA
