#pragma once

#include <cstddef>

#include "core/isa.h"
#include "graph/op.h"

/// The boundary between the CPU back end's two halves. The files beside this one cut nodes into tasks and
/// are compiled once. The routines in simd/ each do one task on one thread, and are compiled once for each
/// instruction set. Strides count floats, or bytes for packed operands.
namespace foveal::cpu {

/// Packed operands may be written and read up to this many bytes past their end.
inline constexpr Index kSlack = 64;

/// A matrix of floats.
struct Matrix {
  const float* data;
  Index rows, columns, stride;
};

struct Norm {
  /// Null for no norm.
  const float* gain = nullptr;
  const float* bias = nullptr;
  float eps = 0;
};

/// Rows of a left operand. A row's values are its elements times its scale.
struct PackedRows {
  std::byte* data;
  Index stride;
  float* scales;
};

/// A part of a feature map, which is packed densely inside a border of zeros, with one scale.
struct Band {
  const float* data;
  Index rows, columns, channels;
  Index row_stride, pixel_stride;
  /// In pixels.
  Index top, bottom, left, right;
  /// A factor for each channel, or null.
  const float* gate;
  /// The pixels in one window.
  Index taps;
};

/// Rows of a left operand times one panel, which is up to panel_width columns of a right operand:
///
///     out = activation((row · column + bias) × gate + residual)
///
/// A row is `segments` runs of elements, which for a convolution are the rows of its window.
struct Multiply {
  const std::byte* left;
  /// Where each row starts.
  const Index* row_offsets;
  const float* row_scales;
  /// 0 if all rows share one scale.
  Index scale_stride;
  Index rows;
  Index segments = 1;
  Index segment_length;
  Index segment_stride = 0;

  const std::byte* panel;
  Index columns;
  /// The panel's size if the one after it will be needed next, or 0.
  Index prefetch_bytes = 0;

  float* out;
  Index out_stride;
  /// Each may be null. The residual has the output's stride, and may be the output.
  const float* bias = nullptr;
  const float* gate = nullptr;
  const float* residual = nullptr;
  Function activation = Function::identity;
  /// If not null, receives the sum of summand(out) down each column.
  float* column_sums = nullptr;
  Function summand = Function::identity;
};

/// The matrix product in one operand format.
struct ProductRoutines {
  const char* format;
  Index element_bytes;
  Index lanes;
  Index tile_rows;
  Index panel_width;

  Index (*panel_bytes)(Index segments, Index segment_length);
  /// Makes a panel whose columns are the rows of `from`, each of which is `segments` equal runs.
  void (*pack_transposed)(const Matrix& from, Index segments, std::byte* panel);
  /// Makes a panel whose columns are those of `from`.
  void (*pack_panel)(const Matrix& from, std::byte* panel);
  void (*pack_rows)(const Matrix& from, const Norm& norm, const PackedRows& to);
  /// Returns the scale.
  float (*pack_band)(const Band& from, std::byte* to);
  /// Replaces each row of scores by the packed softmax(factor × row).
  void (*pack_softmax)(float* scores, Index rows, Index columns, Index stride, float factor, float* scales);
  void (*multiply)(const Multiply& job);
};

/// A run of values, or with `repeated` a single value that stands for a run.
struct Run {
  const float* data;
  bool repeated;
};

struct Routines {
  ProductRoutines float32;
  ProductRoutines int16;

  void (*apply)(Function function, const float* x, Index count, float* y);
  void (*arithmetic)(op::Arithmetic op, const Run* inputs, Index count, float* y);
  float (*sum)(Function each, const float* x, Index count);
  /// y = factor × the sum of each(x) down the columns.
  void (*sum_columns)(Function each, const Matrix& x, float factor, float* y);
  /// These write rows with the input's stride.
  void (*softmax)(const Matrix& x, float* y);
  void (*layer_norm)(const Matrix& x, const Norm& norm, float* y);
  /// One output pixel from a window of rows × columns pixels.
  void (*pool)(op::Pool::Kind kind, const float* corner, Index rows, Index columns, Index row_stride,
               Index channels, float* y);
};

#define FOVEAL_DECLARE(isa)        \
  namespace isa {                  \
  extern const Routines kRoutines; \
  }
FOVEAL_FOR_EACH_ISA(FOVEAL_DECLARE)
#undef FOVEAL_DECLARE

}  // namespace foveal::cpu
