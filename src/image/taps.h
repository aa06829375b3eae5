#pragma once

#include <cstdint>
#include <vector>

#include "foveal/preprocessing.h"

namespace foveal {

/// The positions [begin, end) along an axis.
struct Range {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
  bool contains(Index position) const { return begin <= position && position < end; }
};

/// Resampling along one axis: each output is a weighted sum of a run of inputs. The runs never move back.
class Taps {
 public:
  /// Pillow's weights for resizing `inputs` pixels to `outputs`, for the `kept` outputs only.
  Taps(Filter filter, Index inputs, Index outputs, Range kept);

  /// The same sums, for an axis whose inputs and outputs are both numbered from the other end.
  void reverse();

  Index outputs() const { return std::ssize(runs_); }
  /// All the inputs that some output reads.
  Range reach() const { return {runs_.front().begin, runs_.back().end}; }
  Range run(Index output) const { return runs_[output]; }
  Index longest_run() const { return longest_run_; }
  /// longest_run() weights, of which those after the output's own run are zero.
  std::int32_t* weights(Index output) { return weights_.data() + output * longest_run_; }

 private:
  void pick_nearest(Index outputs, Range kept);
  void weigh(Filter filter, Index outputs, Range kept);

  Index inputs_;
  std::vector<Range> runs_;
  Index longest_run_ = 1;
  std::vector<std::int32_t> weights_;
};

}  // namespace foveal
