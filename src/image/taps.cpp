#include "image/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "image/resample_kernels.h"

namespace foveal {
namespace {

constexpr std::int32_t unit_weight = 1 << weight_bits;

double triangle(double x) { return 1 - x; }

/// Keys' cubic with a = -0.5.
double cubic(double x) { return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4); }

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double lanczos(double x) { return sinc(x) * sinc(x / 3); }

struct Curve {
  double radius;
  /// Defined for distances from 0 to the radius.
  double (*value)(double);

  double operator()(double x) const { return std::abs(x) < radius ? value(std::abs(x)) : 0; }
};

Curve curve_of(Filter filter) {
  if (filter == Filter::lanczos) return {3, lanczos};
  return filter == Filter::bicubic ? Curve{2, cubic} : Curve{1, triangle};
}

}  // namespace

Taps::Taps(Filter filter, Index inputs, Index outputs, Range kept) : inputs_(inputs) {
  runs_.reserve(kept.size());
  if (filter == Filter::nearest || inputs == outputs) {
    pick_nearest(outputs, kept);
  } else {
    weigh(filter, outputs, kept);
  }
}

void Taps::pick_nearest(Index outputs, Range kept) {
  // Pillow adds up the steps, and the rounding errors decide ties.
  const double step = static_cast<double>(inputs_) / outputs;
  double position = step / 2;
  for (Index output = 0; output < kept.end; ++output, position += step) {
    const Index input = std::min(static_cast<Index>(position), inputs_ - 1);
    if (kept.contains(output)) runs_.push_back({input, input + 1});
  }
  weights_.assign(kept.size(), unit_weight);
}

void Taps::weigh(Filter filter, Index outputs, Range kept) {
  const Curve curve = curve_of(filter);
  const double step = static_cast<double>(inputs_) / outputs;
  const double stretch = std::max(step, 1.0);
  const double radius = curve.radius * stretch;
  const auto centre = [&](Index output) { return (kept.begin + output + 0.5) * step; };
  const auto edge = [](double position) { return static_cast<Index>(std::floor(position + 0.5)); };

  for (Index output = 0; output < kept.size(); ++output) {
    runs_.push_back({std::max<Index>(edge(centre(output) - radius), 0),
                     std::min<Index>(edge(centre(output) + radius), inputs_)});
    longest_run_ = std::max(longest_run_, runs_.back().size());
  }

  weights_.resize(kept.size() * longest_run_);
  std::vector<double> exact(longest_run_);
  const double shrink = 1 / stretch;
  for (Index output = 0; output < kept.size(); ++output) {
    const Range run = runs_[output];
    double total = 0;
    for (Index i = 0; i < run.size(); ++i) {
      exact[i] = curve((run.begin + i - centre(output) + 0.5) * shrink);
      total += exact[i];
    }
    for (Index i = 0; i < run.size(); ++i) weights(output)[i] = std::lround(exact[i] / total * unit_weight);
  }
}

void Taps::reverse() {
  std::ranges::reverse(runs_);
  std::ranges::reverse(weights_);
  for (Index output = 0; output < outputs(); ++output) {
    Range& run = runs_[output];
    run = {inputs_ - run.end, inputs_ - run.begin};
    std::int32_t* first = weights(output);
    std::rotate(first, first + longest_run_ - run.size(), first + longest_run_);
  }
}

}  // namespace foveal
