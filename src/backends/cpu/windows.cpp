// Kernels that move the pixels of a feature map, or combine those under a window.

#include <utility>

#include "backends/cpu/kernels.h"

namespace foveal::cpu {
namespace {

/// Calls visit(window, output_offset) for one row of the result, where rows are numbered through all images.
template <class Visit>
void for_each_window(const Sliding& s, Index out_row, const Visit& visit) {
  const auto cut = [&](Index position, Index size) {  // The window's start and length inside the map.
    const Index begin = position * s.window.stride - s.window.padding;
    return std::pair(std::max<Index>(begin, 0),
                     std::min(begin + s.window.kernel_width, size) - std::max<Index>(begin, 0));
  };
  const auto [top, rows] = cut(out_row % s.out_height, s.height);
  for (Index column = 0; column < s.out_width; ++column) {
    const auto [left, columns] = cut(column, s.width);
    const Index corner = ((out_row / s.out_height * s.height + top) * s.width + left) * s.channels;
    visit(PoolWindow{corner, rows, columns, s.width * s.channels, s.channels},
          (out_row * s.out_width + column) * s.channels);
  }
}

}  // namespace

Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Pool& op) {
  const Sliding s = sliding_of(graph, node);
  return {[=](const Launch& launch) {
    machine.for_each(s.batch * s.out_height, s.batch * s.pixels() * s.channels, [&](Index row, int) {
      for_each_window(s, row, [&](const PoolWindow& window, Index at) {
        machine.routines->pool(op.kind, window, launch.in(0), launch.out() + at);
      });
    });
  }};
}

Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::PoolGradient& op) {
  const Sliding s = sliding_of(graph, node);
  const Index size = s.pixels() * s.channels;
  return {[=](const Launch& launch) {
    machine.for_each(s.batch, s.batch * size,
                     [&](Index image, int) {  // Windows overlap, so an image is one task.
                       std::fill_n(launch.out() + image * size, size, 0.0F);
                       for (Index row = image * s.out_height; row < (image + 1) * s.out_height; ++row) {
                         for_each_window(s, row, [&](const PoolWindow& window, Index at) {
                           machine.routines->pool_gradient(op.of.kind, window, launch.in(0),
                                                           launch.in(1) + at, launch.out());
                         });
                       }
                     });
  }};
}

Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Spread& op) {
  return {[=, from = graph.input(node, 0).shape, to = node.shape](const Launch& launch) {
    const Index channels = to[3];
    machine.for_each(to[0] * to[1], element_count(to), [&](Index row, int) {
      float* out = launch.out() + row * to[2] * channels;
      std::fill_n(out, to[2] * channels, 0.0F);
      const Index down = row % to[1] - op.top;
      if (down < 0 || down % op.step != 0 || down / op.step >= from[1]) return;
      const float* x = launch.in(0) + (row / to[1] * from[1] + down / op.step) * from[2] * channels;
      for (Index column = 0; column < from[2]; ++column) {
        const Index across = op.left + column * op.step;
        if (across >= 0 && across < to[2])
          std::copy_n(x + column * channels, channels, out + across * channels);
      }
    });
  }};
}

}  // namespace foveal::cpu
