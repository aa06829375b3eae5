#include "nn/resampling.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "graph/trace.h"

namespace foveal::nn {
namespace {

/// Keys' cubic kernel, whose slope at 1 is `a`.
double cubic(double distance, double a) {
  const double x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/// Four taps, with the edge repeated beyond the ends.
void bicubic_weights(double center, std::span<float> weights) {
  const auto first = static_cast<Index>(std::floor(center)) - 1;
  for (Index tap = first; tap < first + 4; ++tap) {
    weights[std::clamp<Index>(tap, 0, std::ssize(weights) - 1)] += cubic(tap - center, -0.75);
  }
}

/// The kernel widens when shrinking, and is normalised over the taps that exist.
void antialiased_weights(double center, double step, std::span<float> weights) {
  double total = 0;
  for (Index tap = 0; tap < std::ssize(weights); ++tap) {
    weights[tap] = cubic((tap - center) / std::max(step, 1.0), -0.5);
    total += weights[tap];
  }
  for (float& weight : weights) weight /= total;
}

/// Resamples the last axis.
Value resample(Value x, Index size, Resampling resampling) {
  const Index old_size = x.size(-1);
  const double step = static_cast<double>(old_size) / size;
  Tensor matrix = Tensor::filled({size, old_size}, 0);
  for (Index i = 0; i < size; ++i) {
    const double center = (i + 0.5) * step - 0.5;
    const std::span<float> row = matrix.values().subspan(i * old_size, old_size);
    if (resampling == Resampling::bicubic) {
      bicubic_weights(center, row);
    } else {
      antialiased_weights(center, step, row);
    }
  }
  return linear(x, literal(matrix));
}

}  // namespace

Value resample_grid(Value x, Extent size, Resampling resampling) {
  x = resample(x.permute({2, 0, 1}), size.width, resampling);
  x = resample(x.permute({0, 2, 1}), size.height, resampling);
  return x.permute({2, 1, 0});
}

}  // namespace foveal::nn
