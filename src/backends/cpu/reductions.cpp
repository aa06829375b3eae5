// Kernels that combine the elements along an axis or under a window.

#include "backends/cpu/kernels.h"

namespace foveal::cpu {
namespace {

constexpr Index kTaskSize = 8192;

/// A kernel that calls visit(launch, rows, first_row) for runs of the rows of its first input.
template <class Visit>
Kernel over_rows(const Machine& machine, Index count, Index width, Visit visit) {
  const Pieces rows = Pieces::even(count, kTaskSize / width);
  return {[=](const Launch& launch) {
    machine.for_each(rows.count(), count * width, [&](Index piece, int) {
      const Index first = rows.begin(piece);
      visit(launch, Matrix{launch.in(0) + first * width, rows.length(piece), width, width}, first);
    });
  }};
}

}  // namespace

Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Sum& op) {
  const Around sizes = around(graph.input(node, 0).shape, op.begin, op.end);
  const float factor = op.mean ? 1 / static_cast<float>(sizes.middle) : 1;
  if (sizes.inner == 1) {
    return over_rows(machine, sizes.outer, sizes.middle,
                     [=](const Launch& launch, const Matrix& x, Index first) {
                       for (Index row = 0; row < x.rows; ++row) {
                         launch.out()[first + row] =
                             factor * machine.routines->sum(op.each, x.data + row * x.stride, x.columns);
                       }
                     });
  }
  const Pieces columns = Pieces::even(sizes.inner, 256, 16);
  return {[=](const Launch& launch) {
    machine.for_each(
        sizes.outer * columns.count(), sizes.outer * sizes.middle * sizes.inner, [&](Index task, int) {
          const Index outer = task / columns.count();
          const Index piece = task % columns.count();
          const float* x = launch.in(0) + outer * sizes.middle * sizes.inner + columns.begin(piece);
          machine.routines->sum_columns(op.each, {x, sizes.middle, columns.length(piece), sizes.inner},
                                        factor, launch.out() + outer * sizes.inner + columns.begin(piece));
        });
  }};
}

Kernel compile(const Machine& machine, const Graph& /*graph*/, const Node& node, const op::Softmax& /*op*/) {
  const Index width = node.shape.back();
  return over_rows(machine, element_count(node.shape) / width, width,
                   [=](const Launch& launch, const Matrix& x, Index first) {
                     machine.routines->softmax(x, launch.out() + first * width);
                   });
}

Kernel compile(const Machine& machine, const Graph& /*graph*/, const Node& node, const op::LayerNorm& op) {
  const Index width = node.shape.back();
  return over_rows(machine, element_count(node.shape) / width, width,
                   [=](const Launch& launch, const Matrix& x, Index first) {
                     machine.routines->layer_norm(x, {launch.in(1), launch.in(2), op.eps},
                                                  launch.out() + first * width);
                   });
}

Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Pool& op) {
  const Sliding s = sliding_of(graph, node);
  const auto window = [op](Index position, Index size) {  // Its start and length, cut to the map.
    const Index begin = position * op.stride - op.padding;
    return std::pair(std::max<Index>(begin, 0),
                     std::min(begin + op.kernel, size) - std::max<Index>(begin, 0));
  };
  return {[=](const Launch& launch) {
    machine.for_each(s.batch * s.out_height, s.batch * s.pixels() * s.channels, [&](Index task, int) {
      const auto [top, rows] = window(task % s.out_height, s.height);
      const float* x = launch.in(0) + (task / s.out_height * s.height + top) * s.width * s.channels;
      for (Index column = 0; column < s.out_width; ++column) {
        const auto [left, columns] = window(column, s.width);
        machine.routines->pool(op.kind, x + left * s.channels, rows, columns, s.width * s.channels,
                               s.channels, launch.out() + (task * s.out_width + column) * s.channels);
      }
    });
  }};
}

}  // namespace foveal::cpu
