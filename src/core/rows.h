#pragma once

#include <span>

#include "foveal/tensor.h"

namespace foveal {

/// The values of `count` consecutive entries along a tensor's first axis, in place.
inline std::span<float> rows_in(Tensor& tensor, Index first, Index count) {
  const Index width = tensor.size() / tensor.shape()[0];
  return tensor.values().subspan(first * width, count * width);
}

inline std::span<float> row_in(Tensor& tensor, Index row) { return rows_in(tensor, row, 1); }

}  // namespace foveal
