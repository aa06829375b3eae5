#pragma once

#include <functional>
#include <span>
#include <vector>

namespace foveal {

struct ConvexProblem {
  /// Returns the value at a point, which is positive, and writes the gradient there.
  std::function<double(std::span<const float> point, std::span<float> gradient)> evaluate;
  /// The least curvature in any direction, which tells from a gradient how far off the minimum can be.
  double curvature = 0;
};

/// Moves `point` by L-BFGS until the value is within the share `tolerance` of the minimum, or rounding allows
/// no further progress.
void minimize(const ConvexProblem& problem, std::vector<float>& point, double tolerance);

}  // namespace foveal
