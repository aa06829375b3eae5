#pragma once

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/dot.h"
#include "backends/cpu/simd/rows.h"
#include "backends/cpu/simd/terms.h"
#include "core/arithmetic.h"

/// Turns floats into the operands of a product. What comes before the product, such as a norm, a gate or a
/// softmax, is computed on the way.
namespace foveal::cpu::FOVEAL_ISA {

template <class Value>
HWY_INLINE Extent extent_along(Index count, const Value& value) {
  return fold(
      count, Extent{},
      [&](const Extent& extent, auto at) FOVEAL_INLINE { return extent.with(at.keep(value(at))); },
      [](const Extent& a, const Extent& b) FOVEAL_INLINE { return a.with(b); });
}

/// The scale, in every lane, of the row that value(place) yields.
template <class Dot, class Value>
HWY_INLINE Floats scale_along(Index count, const Value& value) {
  if constexpr (Dot::kScaled) {
    const Extent extent = extent_along(count, value);
    return Dot::scale_for(hn::SumOfLanes(kFloats, extent.squares), hn::MaxOfLanes(kFloats, extent.largest),
                          count);
  }
  return splat(1);
}

HWY_INLINE Floats inverse_of(Floats scale) { return hn::IfThenZeroElse(scale == zeros(), splat(1) / scale); }

/// Writes zeros from the end of the row to the end of its last vector.
template <class Dot, class Value>
HWY_INLINE void store_along(Index count, const Value& value, Floats inverse_scale, void* to) {
  auto* elements = static_cast<typename Dot::Element*>(to);
  along(count,
        [&](auto at) FOVEAL_INLINE { Dot::store(at.keep(value(at)), inverse_scale, elements + at.offset); });
}

HWY_INLINE auto plain(const float* row) {
  return [row](auto at) FOVEAL_INLINE { return at.load(row); };
}

HWY_INLINE auto gated(const float* row, const float* gate) {
  return [=](auto at) FOVEAL_INLINE { return at.load(row) * at.load(gate); };
}

/// Calls visit(row, value), where value(place) is the row after the prologue.
template <class Visit>
HWY_INLINE void for_each_row(const Matrix& from, const Prologue& prologue, const Visit& visit) {
  for (Index row = 0; row < from.rows; ++row) {
    const float* x = from.data + row * from.stride;
    if (prologue.norm.gain != nullptr) {
      visit(row, normalized(x, from.columns, prologue.norm));
    } else if (prologue.gate != nullptr) {
      visit(row, gated(x, prologue.gate));
    } else {
      visit(row, plain(x));
    }
  }
}

template <class Dot>
  requires(!Dot::kRotated)
void pack_rows(const Matrix& from, const Prologue& prologue, const PackedRows& to) {
  const Index count = from.columns;
  for_each_row(from, prologue, [&](Index row, const auto& value) FOVEAL_INLINE {
    const Floats scale = scale_along<Dot>(count, value);
    store_along<Dot>(count, value, inverse_of(scale), to.data + row * to.stride);
    to.scales[row] = hn::GetLane(scale);
  });
}

/// The division by each row's total is left to the row's scale.
template <class Dot>
void pack_softmax(float* scores, Index rows, Index columns, Index stride, float factor, float* scales) {
  struct Totals {
    Floats sum = zeros();
    Floats squares = zeros();
  };
  for (Index row = 0; row < rows; ++row, scores += stride) {
    const auto exponential = exponentials(scores, max_along(scores, columns), factor);
    const auto step = [&](const Totals& totals, auto at) FOVEAL_INLINE {
      const Floats e = at.keep(exponential(at));
      hn::StoreU(e, kFloats, scores + at.offset);
      return Totals{totals.sum + e, hn::MulAdd(e, e, totals.squares)};
    };
    const Totals totals = fold(columns, Totals{}, step, [](const Totals& a, const Totals& b) FOVEAL_INLINE {
      return Totals{a.sum + b.sum, a.squares + b.squares};
    });
    Floats scale = splat(1);
    if constexpr (Dot::kScaled) {
      scale = Dot::scale_for(hn::SumOfLanes(kFloats, totals.squares), splat(1), columns);
      store_along<Dot>(round_up(columns, kLanes), plain(scores), splat(1) / scale, scores);
    }
    scales[row] = hn::GetLane(scale) / sum_of_lanes(totals.sum);
  }
}

/// One scale must serve every window of a band, since windows share pixels. No window's sum of squares
/// exceeds its taps times that of the largest pixel, which is bounded lane by lane to save a horizontal sum
/// for each pixel.
template <class Dot, class ForEachRun>
HWY_INLINE Floats band_scale(const Band& band, Index run_length, const ForEachRun& for_each_run) {
  if constexpr (Dot::kScaled) {
    Extent most;
    Floats spoilt = zeros();  // Keeps a NaN, which a maximum may drop.
    for_each_run([&](Index, Index, const auto& value) FOVEAL_INLINE {
      const Extent extent = extent_along(run_length, value);
      most = {hn::Max(most.squares, extent.squares), hn::Max(most.largest, extent.largest)};
      spoilt = hn::MulAdd(extent.squares, zeros(), spoilt);
    });
    const Floats largest = hn::MaxOfLanes(kFloats, most.largest);
    const Floats squares = hn::SumOfLanes(kFloats, most.squares + spoilt);
    const Floats by_elements = largest * largest * splat(static_cast<float>(band.channels));
    const Floats pixel = hn::IfThenElse(by_elements < squares, by_elements, squares);
    return Dot::scale_for(pixel * splat(static_cast<float>(band.taps)), largest, band.taps * band.channels);
  }
  return splat(1);
}

template <class Dot>
float pack_band(const Band& from, std::byte* to) {
  using Element = typename Dot::Element;
  const Band band = from;
  // A run is a pixel or, if pixels are shorter than a vector and nothing sets them apart, a whole row.
  const bool by_rows = band.channels < kLanes && band.gate == nullptr && band.pixel_stride == band.channels;
  const Index runs = by_rows ? 1 : band.columns;
  const Index run_length = by_rows ? band.columns * band.channels : band.channels;
  const auto for_each_run = [&](const auto& visit) FOVEAL_INLINE {
    for (Index row = 0; row < band.rows; ++row) {
      for (Index run = 0; run < runs; ++run) {
        const float* x = band.data + row * band.row_stride + run * band.pixel_stride;
        if (band.gate != nullptr) {
          visit(row, run, gated(x, band.gate));
        } else {
          visit(row, run, plain(x));
        }
      }
    }
  };

  auto* elements = reinterpret_cast<Element*>(to);
  const Index width = band.left + band.columns + band.right;
  const auto pixel = [&](Index row, Index column) FOVEAL_INLINE {
    return elements + ((band.top + row) * width + band.left + column) * band.channels;
  };
  const Floats scale = band_scale<Dot>(band, run_length, for_each_run);
  const Floats inverse = inverse_of(scale);
  for_each_run([&](Index row, Index run, const auto& value)
                   FOVEAL_INLINE { store_along<Dot>(run_length, value, inverse, pixel(row, run)); });

  Element* gap = elements;  // The border is the gaps before, between and after the rows.
  for (Index row = 0; row <= band.rows; ++row) {
    Element* end = row < band.rows ? pixel(row, 0) : pixel(row + band.bottom, -band.left);
    std::memset(gap, 0, (end - gap) * sizeof(Element));
    gap = pixel(row, band.columns);
  }
  return hn::GetLane(scale);
}

template <class Dot>
Index panel_bytes(Index segments, Index segment_length) {
  const Index words = segments * words_for<Dot>(segment_length);
  return (first_word<Dot>(words) + words * kPanelWidth<Dot>)*kWordBytes;
}

/// Copies words into one column of a panel.
template <class Dot>
HWY_INLINE void scatter_words(const float* words, Index count, float* column) {
  for (Index i = 0; i < count; ++i) std::memcpy(column + i * kPanelWidth<Dot>, words + i, kWordBytes);
}

template <class Dot>
  requires(!Dot::kRotated)
void pack_transposed(const Matrix& from, Index segments, std::byte* panel) {
  constexpr Index kWidth = kPanelWidth<Dot>;
  constexpr Index kChunk = 32;  // Words of each column at a time, so that the writes stay in the first cache.
  const Index length = from.columns / segments;
  if (from.rows < kWidth) std::memset(panel, 0, panel_bytes<Dot>(segments, length));

  auto* out = reinterpret_cast<float*>(panel);
  float inverse_scales[kWidth];
  for (Index row = 0; row < from.rows; ++row) {
    out[row] = hn::GetLane(scale_along<Dot>(from.columns, plain(from.data + row * from.stride)));
    inverse_scales[row] = hn::GetLane(inverse_of(splat(out[row])));
  }
  out += first_word<Dot>(segments * words_for<Dot>(length));

  for (Index segment = 0; segment < segments; ++segment) {
    for (Index first = 0; first < length; first += kChunk * Dot::kPerWord) {
      const Index count = HWY_MIN(kChunk * Dot::kPerWord, length - first);
      const Index words = divide_up(count, Dot::kPerWord);
      for (Index row = 0; row < from.rows; ++row) {
        float chunk[kChunk];
        const float* x = from.data + row * from.stride + segment * length + first;
        store_along<Dot>(count, plain(x), splat(inverse_scales[row]), chunk);
        scatter_words<Dot>(chunk, words, out + row);
      }
      out += words * kWidth;
    }
  }
  find_column_terms<Dot>(segments, words_for<Dot>(length), reinterpret_cast<float*>(panel));
}

template <class Dot>
void pack_panel(const Matrix& from, const Index* row_offsets, std::byte* panel) {
  constexpr Index kWidth = kPanelWidth<Dot>;
  const Matrix m = from;
  along(m.columns, [&](auto at) FOVEAL_INLINE {
    const auto row_at = [&](Index row) FOVEAL_INLINE {
      return row < m.rows ? at.load(m.data + (row_offsets != nullptr ? row_offsets[row] : row * m.stride))
                          : zeros();
    };
    Floats scale = splat(1);
    if constexpr (Dot::kScaled) {
      Extent even;
      Extent odd;
      for (Index row = 0; row < m.rows; row += 2) {
        even = even.with(row_at(row));
        odd = odd.with(row_at(row + 1));
      }
      const Extent extent = even.with(odd);
      scale = Dot::scale_for(extent.squares, extent.largest, m.rows);
    }
    float* out = reinterpret_cast<float*>(panel) + at.offset;
    hn::StoreU(scale, kFloats, out);
    out += first_word<Dot>(words_for<Dot>(m.rows));
    const Floats inverse = inverse_of(scale);
    for (Index row = 0; row < m.rows; row += Dot::kPerWord, out += kWidth) {
      Floats x[Dot::kPerWord];
      FOVEAL_UNROLL for (Index i = 0; i < Dot::kPerWord; ++i) x[i] = row_at(row + i);
      hn::StoreU(Dot::words(x, inverse), kFloats, out);
    }
  });
  find_column_terms<Dot>(1, words_for<Dot>(m.rows), reinterpret_cast<float*>(panel));
}

}  // namespace foveal::cpu::FOVEAL_ISA
