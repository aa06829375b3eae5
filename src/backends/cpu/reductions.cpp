#include "backends/cpu/kernels.h"

namespace foveal::cpu {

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

Kernel compile(const Machine& machine, const Graph& /*graph*/, const Node& node, const op::Softmax& op) {
  const Index width = node.shape.back();
  return over_rows(machine, element_count(node.shape) / width, width,
                   [=](const Launch& launch, const Matrix& x, Index first) {
                     if (op.log) return machine.routines->log_softmax(x, launch.out() + first * width);
                     machine.routines->softmax(x, 1, launch.out() + first * width);
                   });
}

}  // namespace foveal::cpu
