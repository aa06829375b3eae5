#include "tasks/explain/heat.h"

#include <algorithm>
#include <vector>

#include "core/check.h"

namespace foveal {
namespace {

float median_of(const Tensor& tensor) {
  std::vector<float> values(tensor.values().begin(), tensor.values().end());
  const auto middle = values.begin() + tensor.size() / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Darcet et al. (2024): a ViT takes over a few dull patches to hold what it knows of the whole image, and
/// their tokens grow long. ViT-B's are 3.5 to 12 times the median, and its others stay near it.
std::vector<bool> scratch_patches(const Tensor& norms) {
  const float longest = 3 * median_of(norms);
  std::vector<bool> scratch(norms.size());
  for (Index cell = 0; cell < norms.size(); ++cell) scratch[cell] = norms.data()[cell] > longest;
  // More than a few are an object on a plain ground.
  return std::ranges::count(scratch, true) <= norms.size() / 8 ? scratch : std::vector<bool>(norms.size());
}

/// Each gap takes the mean of the other cells around it, or else the map's least value.
Tensor with_gaps_filled(const Tensor& map, const std::vector<bool>& gaps) {
  const Index rows = map.shape()[0];
  const Index columns = map.shape()[1];
  Tensor filled = map.clone();
  for (Index cell = 0; cell < map.size(); ++cell) {
    if (!gaps[cell]) continue;
    const Index row = cell / columns;
    const Index column = cell % columns;
    float sum = 0;
    float count = 0;
    for (Index y = std::max<Index>(row - 1, 0); y < std::min(row + 2, rows); ++y) {
      for (Index x = std::max<Index>(column - 1, 0); x < std::min(column + 2, columns); ++x) {
        if (gaps[y * columns + x]) continue;
        sum += map.data()[y * columns + x];
        ++count;
      }
    }
    filled.data()[cell] = count > 0 ? sum / count : std::ranges::min(map.values());
  }
  return filled;
}

}  // namespace

Tensor scaled_to_one(const Tensor& values) {
  Tensor scaled = values.clone();
  const auto [least, most] = std::ranges::minmax(scaled.values());
  const float level = most > 0 ? 1 : 0;
  for (float& value : scaled.values()) value = most > least ? (value - least) / (most - least) : level;
  return scaled;
}

Tensor heat_of(const Tensor& map, const Tensor& norms) {
  check(map.shape().size() == 2 && map.size() > 0, "expected a map [rows, columns], got {}",
        to_string(map.shape()));
  return scaled_to_one(norms.shape() == map.shape() ? with_gaps_filled(map, scratch_patches(norms)) : map);
}

}  // namespace foveal
