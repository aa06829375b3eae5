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
inline constexpr Index kWinogradMostChannels = 512;
inline constexpr Index kInt8MostDepth = 8192;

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

/// What happens to a row as it is packed: a norm, or a factor for each column, or neither.
struct Prologue {
  Norm norm;
  const float* gate = nullptr;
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
  /// For a paired format, from find_row_terms.
  const float* row_terms = nullptr;
  Index rows;
  Index segments = 1;
  Index segment_length;
  Index segment_stride = 0;
  /// Whether the rows are the columns of panels, which multiplies by a transpose.
  bool left_in_panels = false;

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
  /// If not null, summand(out) is added to it down each column.
  float* column_sums = nullptr;
  Function summand = Function::identity;
};

/// The matrix product in one operand format. A format of bytes has only whole rows, with one segment.
struct ProductRoutines {
  const char* format;
  Index element_bytes;
  /// Whether a left operand can be floats as they lie.
  bool takes_floats;
  Index lanes;
  Index tile_rows;
  Index panel_width;

  Index (*panel_bytes)(Index segments, Index segment_length);
  /// Makes a panel whose columns are the rows of `from`, each of which is `segments` equal runs.
  void (*pack_transposed)(const Matrix& from, Index segments, std::byte* panel);
  /// Makes a panel whose columns are those of `from`. If not null, `row_offsets` replaces its stride.
  void (*pack_panel)(const Matrix& from, const Index* row_offsets, std::byte* panel);
  void (*pack_rows)(const Matrix& from, const Prologue& prologue, const PackedRows& to);
  /// Returns the scale.
  float (*pack_band)(const Band& from, std::byte* to);
  /// Replaces each row of scores by the packed softmax(factor × row).
  void (*pack_softmax)(float* scores, Index rows, Index columns, Index stride, float factor, float* scales);
  /// Null unless the format is paired. Reads only the job's left operand.
  void (*find_row_terms)(const Multiply& job, float* terms);
  void (*multiply)(const Multiply& job);
  /// Does nothing but multiply and add, to measure the processor's peak. Returns how many times it did.
  /// Null if the format is paired.
  Index (*saturate)(Index rounds);

  /// Packs the transform of a tile's 4×4 pixels as 16 rows. The gate may be null.
  void (*pack_winograd)(const float* const* pixels, Index channels, const float* gate, const PackedRows& to);
  /// Does a job's epilogue on a map `width` pixels wide, from products that lie as [place, tile, column].
  void (*finish_winograd)(const float* sums, Index place_stride, Index width, const Multiply& job);
};

/// A run of values, or with `repeated` a single value that stands for a run.
struct Run {
  const float* data;
  bool repeated;
};

/// What a step of an optimiser does to a run of weights.
struct Descent {
  op::Update op;
  float rate;
  float gradient_factor;
  /// AdamW's 1 − β₁ᵗ and 1 − β₂ᵗ.
  float first_correction, second_correction;
};

/// One value for each channel. The result is (x − centre) × slope + dy × dy_slope + offset.
struct ChannelMap {
  const float *centre, *slope, *offset;
  /// Null, with dy, to leave that term out.
  const float* dy_slope;
};

/// A window of rows × columns pixels, at an offset into a feature map.
struct PoolWindow {
  Index corner, rows, columns, row_stride, channels;
};

/// Where an instruction set has nothing to gain from a format, the next best takes its place.
struct Formats {
  ProductRoutines float32, int16, int8;
};

struct Routines {
  Formats plain, paired;

  void (*apply)(Function function, const float* x, Index count, float* y);
  void (*arithmetic)(op::Arithmetic op, const Run* inputs, Index count, float* y);
  float (*sum)(Function each, const float* x, Index count);
  /// y = factor × the sum of each(x) down the columns.
  void (*sum_columns)(Function each, const Matrix& x, float factor, float* y);
  /// These write rows with the input's stride, and may write them over it.
  void (*softmax)(const Matrix& x, float factor, float* y);
  void (*log_softmax)(const Matrix& x, float* y);
  void (*layer_norm)(const Matrix& x, const Norm& norm, float* y);
  void (*pool)(op::Pool::Kind kind, const PoolWindow& window, const float* x, float* pixel);

  // For training. Each dy and dx has the stride of x.
  void (*unary_gradient)(Function function, const Run* dy_and_x, Index count, float* dx);
  /// Turns dy, the gradient of y = softmax(factor × x), into that of x.
  void (*softmax_gradient)(const Matrix& y, float factor, float* dy);
  /// Adds to the gradients of the gain and the bias.
  void (*layer_norm_gradient)(const Matrix& x, const Norm& norm, const float* dy, float* dx, float* dgain,
                              float* dbias);
  /// Adds w and w × (x − centre) down the columns, where w is dy or, if that is null, x − centre.
  void (*add_moments)(const Matrix& x, const float* centre, const float* dy, float* first, float* second);
  void (*map_channels)(const Matrix& x, const float* dy, const ChannelMap& map, float* y);
  /// Adds to dx.
  void (*pool_gradient)(op::Pool::Kind kind, const PoolWindow& window, const float* x, const float* dy_pixel,
                        float* dx);
  /// The weights' moments follow them at intervals of `moment_stride`.
  void (*descend)(const Descent& descent, const float* gradient, Index count, float* weights,
                  Index moment_stride);
};

#define FOVEAL_DECLARE(isa)        \
  namespace isa {                  \
  extern const Routines kRoutines; \
  }
FOVEAL_FOR_EACH_ISA(FOVEAL_DECLARE)
#undef FOVEAL_DECLARE

}  // namespace foveal::cpu
