#include "graph/geometry.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/arithmetic.h"
#include "core/memory.h"

namespace foveal {
namespace {

/// The strides of a dense tensor, aligned to the last of `rank` axes, with 0 wherever its size is 1.
Shape strides_of(const Shape& shape, std::size_t rank) {
  Shape strides(rank);
  Index stride = 1;
  for (std::size_t back = 1; back <= shape.size(); ++back) {
    const Index size = shape[shape.size() - back];
    strides[rank - back] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return strides;
}

Walk merge_axes(const Walk& walk) {
  Walk merged{{1}, std::vector<Shape>(walk.strides.size(), Shape{0}), walk.offset};
  for (std::size_t axis = 0; axis < walk.sizes.size(); ++axis) {
    const Index size = walk.sizes[axis];
    if (size == 1) continue;
    bool continues = true;
    for (std::size_t i = 0; i < walk.strides.size(); ++i) {
      continues &= merged.strides[i].back() == walk.strides[i][axis] * size;
    }
    if (!continues && merged.sizes.back() != 1) {
      merged.sizes.push_back(1);
      for (Shape& strides : merged.strides) strides.push_back(0);
    }
    merged.sizes.back() *= size;
    for (std::size_t i = 0; i < walk.strides.size(); ++i) merged.strides[i].back() = walk.strides[i][axis];
  }
  return merged;
}

}  // namespace

Index count_between(const Shape& shape, int begin, int end) {
  return std::accumulate(shape.begin() + begin, shape.begin() + end, Index{1}, std::multiplies());
}

Around around(const Shape& shape, int begin, int end) {
  return {count_between(shape, 0, begin), count_between(shape, begin, end),
          count_between(shape, end, static_cast<int>(shape.size()))};
}

Walk walk_of(const Graph& graph, const Node& node) {
  Walk walk{node.shape};
  for (const NodeId input : node.inputs)
    walk.strides.push_back(strides_of(graph[input].shape, node.shape.size()));
  Shape& first = walk.strides[0];
  if (const auto* slice = node.as<op::Slice>()) walk.offset = slice->begin * first[slice->axis];
  if (const auto* reverse = node.as<op::Reverse>()) {
    walk.offset = (node.shape[reverse->axis] - 1) * first[reverse->axis];
    first[reverse->axis] *= -1;
  }
  if (const auto* permute = node.as<op::Permute>()) {
    std::ranges::transform(permute->order, first.begin(),
                           [source = first](int axis) { return source[axis]; });
  }
  return merge_axes(walk);
}

Sliding sliding_of(const Graph& graph, const Node& node) {
  const auto* pool_gradient = node.as<op::PoolGradient>();
  const auto* weight_gradient = node.as<op::WeightGradient>();
  const Shape& in = graph.input(node, 0).shape;
  const Shape& out = pool_gradient || weight_gradient ? graph.input(node, 1).shape : node.shape;
  std::optional<op::Product::Window> window;
  if (const auto* pool = pool_gradient ? &pool_gradient->of : node.as<op::Pool>()) {
    window = {pool->kernel, pool->kernel, pool->stride, pool->padding};
  } else {
    window = weight_gradient ? weight_gradient->window : node.as<op::Product>()->window;
  }
  if (window) return {in[0], in[1], in[2], in[3], out[1], out[2], out[3], *window};
  const Index rows = element_count(in) / in.back();
  return {1, rows, 1, in.back(), rows, 1, out.back(), {}};
}

std::size_t part_bytes(const Shape& shape) { return round_up(float_bytes(shape), kAlignment); }

AttentionSizes attention_sizes_of(const Graph& graph, const Node& node) {
  const auto* gradient = node.as<op::AttentionGradient>();
  const op::Attention& attention = gradient ? gradient->of : *node.as<op::Attention>();
  const Shape& result = gradient ? graph.input(node, 3).shape : node.shape;
  const auto width = [&](int slot) { return graph.input(node, slot).shape[2]; };
  return {.batch = result[0],
          .heads = attention.heads,
          .queries = result[1],
          .keys = graph.input(node, 1).shape[1],
          .key_width = attention.key_width / attention.heads,
          .value_width = result[2] / attention.heads,
          .first_column = attention.first_column,
          .stride = {width(0), width(1), width(2)}};
}

Index multiply_adds(const Graph& graph, const Node& node) {
  if (node.as<op::Product>() || node.as<op::WeightGradient>()) {
    const Sliding s = sliding_of(graph, node);
    return s.batch * s.out_pixels() * s.out_channels * s.depth();
  }
  if (!node.as<op::Attention>() && !node.as<op::AttentionGradient>()) return 0;
  const AttentionSizes s = attention_sizes_of(graph, node);
  const Index widths =
      node.as<op::Attention>() ? s.key_width + s.value_width : 3 * s.key_width + 2 * s.value_width;
  return s.batch * s.heads * s.queries * s.keys * widths;
}

}  // namespace foveal
