#pragma once

#include <cstddef>
#include <vector>

#include "graph/graph.h"

/// A node's sizes in the terms that kernels use. Every back end reads them from here.
namespace foveal {

/// The product of the sizes along the axes [begin, end).
Index count_between(const Shape& shape, int begin, int end);

/// A tensor seen as [outer, middle, inner], where the middle is a run of its axes.
struct Around {
  Index outer, middle, inner;
};
Around around(const Shape& shape, int begin, int end);

/// A walk over a result in row-major order that reads each input at its own strides. Axes of size 1 are
/// dropped and neighbours are merged where every input allows it; at least one axis remains.
struct Walk {
  Shape sizes;
  /// [input][axis], in elements. 0 along an axis that is broadcast.
  std::vector<Shape> strides;
  /// Where the first input is first read.
  Index offset = 0;
};
/// For a Permute, Slice, Reverse, Broadcast, Unary, UnaryGradient or Arithmetic node.
Walk walk_of(const Graph& graph, const Node& node);

/// A window that slides over a feature map. A linear layer is one image, one column wide, under a 1×1 window.
struct Sliding {
  Index batch, height, width, channels;
  Index out_height, out_width, out_channels;
  op::Product::Window window;

  Index pixels() const { return height * width; }
  Index out_pixels() const { return out_height * out_width; }
  /// The length of each of a Product's dot products.
  Index depth() const { return window.kernel_height * window.kernel_width * channels / window.groups; }
  bool pointwise() const { return window == op::Product::Window{}; }
};
/// For a Product, a Pool, or the gradient of either.
Sliding sliding_of(const Graph& graph, const Node& node);

/// The room that one of a node's several results takes.
std::size_t part_bytes(const Shape& shape);

struct AttentionSizes {
  Index batch, heads, queries, keys;
  /// Of one head.
  Index key_width, value_width;
  /// For q, k and v: the first column, and the elements from one token to the next.
  std::array<Index, 3> first_column, stride;
};
/// For an Attention or its gradient.
AttentionSizes attention_sizes_of(const Graph& graph, const Node& node);

/// Those of a Product, an Attention or their gradients; 0 for any other node.
Index multiply_adds(const Graph& graph, const Node& node);

}  // namespace foveal
