#include "image/resampler.h"

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "image/resample_kernels.h"

namespace foveal {
namespace {

const ResampleKernels& kernels_for(Isa isa) {
#define FOVEAL_ADDRESS(name) &name::resample_kernels,
  static constexpr std::array table{FOVEAL_FOR_EACH_ISA(FOVEAL_ADDRESS)};
#undef FOVEAL_ADDRESS
  return *table[static_cast<std::size_t>(isa)];
}

/// Rows whose length is rounded up to what the kernels work on.
class PaddedRows {
 public:
  PaddedRows(Index rows, Index length)
      : length_(length), stride_(round_up(length, resample_block)), samples_(rows * stride_) {}

  Index stride() const { return stride_; }
  std::uint8_t* row(Index y) { return samples_.data() + y * stride_; }
  void set_row(Index y, const std::uint8_t* samples) { std::copy_n(samples, length_, row(y)); }

 private:
  Index length_;
  Index stride_;
  std::vector<std::uint8_t> samples_;
};

/// Blends whole rows, of which it keeps the latest in a ring. The first row it takes is the first it reaches.
class VerticalPass {
 public:
  VerticalPass(RowSource source, Index length, Taps taps, const ResampleKernels& kernels)
      : source_(std::move(source)),
        taps_(std::move(taps)),
        kernels_(kernels),
        ring_(taps_.longest_run(), length),
        result_(1, length),
        next_input_(taps_.reach().begin) {}

  const std::uint8_t* operator()() {
    const Range run = taps_.run(next_output_);
    const Index slots = taps_.longest_run();
    for (; next_input_ < run.end; ++next_input_) ring_.set_row(next_input_ % slots, source_());
    // An integer sum is the same in any order, so the weights turn to meet the rows.
    std::int32_t* weights = taps_.weights(next_output_++);
    std::rotate(weights, weights + slots - run.begin % slots, weights + slots);
    kernels_.blend(ring_.row(0), weights, slots, ring_.stride(), result_.row(0));
    return result_.row(0);
  }

 private:
  RowSource source_;
  Taps taps_;
  const ResampleKernels& kernels_;
  PaddedRows ring_;
  PaddedRows result_;
  Index next_input_;
  Index next_output_ = 0;
};

/// Transposes a strip of rows, which makes each column of pixels contiguous, and blends those as the vertical
/// pass blends rows. So every lane is busy, however few the taps. Its rows begin at the first pixel it
/// reaches.
class HorizontalPass {
 public:
  HorizontalPass(RowSource source, Index rows, Index channels, Taps taps, const ResampleKernels& kernels)
      : source_(std::move(source)),
        rows_left_(rows),
        column_bytes_(channels * resample_block),
        taps_(std::move(taps)),
        kernels_(kernels),
        strip_(resample_block, taps_.reach().size() * channels),
        result_(resample_block, taps_.outputs() * channels),
        columns_(resample_block * strip_.stride()),
        blended_(resample_block * result_.stride()) {}

  const std::uint8_t* operator()() {
    if (next_output_ % resample_block == 0) resample_strip();
    return result_.row(next_output_++ % resample_block);
  }

 private:
  void resample_strip() {
    for (Index y = 0; y < resample_block && rows_left_ > 0; ++y, --rows_left_) strip_.set_row(y, source_());
    kernels_.transpose(strip_.row(0), resample_block, strip_.stride(), columns_.data());
    for (Index x = 0; x < taps_.outputs(); ++x) {
      const Range run = taps_.run(x);
      kernels_.blend(columns_.data() + (run.begin - taps_.reach().begin) * column_bytes_, taps_.weights(x),
                     run.size(), column_bytes_, blended_.data() + x * column_bytes_);
    }
    kernels_.transpose(blended_.data(), result_.stride(), resample_block, result_.row(0));
  }

  RowSource source_;
  Index rows_left_;
  Index column_bytes_;
  Taps taps_;
  const ResampleKernels& kernels_;
  PaddedRows strip_;
  PaddedRows result_;
  std::vector<std::uint8_t> columns_;
  std::vector<std::uint8_t> blended_;
  Index next_output_ = 0;
};

}  // namespace

std::vector<std::uint8_t> resample(const RowSource& next_row, Index channels, Taps horizontal, Taps vertical,
                                   FirstPass first, Isa isa) {
  const ResampleKernels& kernels = kernels_for(isa);
  const Range rows = vertical.reach();
  const Range columns = horizontal.reach();
  const Index height = vertical.outputs();
  const Index length = horizontal.outputs() * channels;

  for (Index y = 0; y < rows.begin; ++y) next_row();
  RowSource source = [&] { return next_row() + columns.begin * channels; };
  if (first == FirstPass::horizontal) {
    source = HorizontalPass(std::move(source), rows.size(), channels, std::move(horizontal), kernels);
    source = VerticalPass(std::move(source), length, std::move(vertical), kernels);
  } else {
    source = VerticalPass(std::move(source), columns.size() * channels, std::move(vertical), kernels);
    source = HorizontalPass(std::move(source), height, channels, std::move(horizontal), kernels);
  }

  std::vector<std::uint8_t> result(height * length);
  for (Index y = 0; y < height; ++y) std::copy_n(source(), length, result.data() + y * length);
  return result;
}

}  // namespace foveal
