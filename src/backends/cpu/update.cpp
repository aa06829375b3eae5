#include <cmath>

#include "backends/cpu/kernels.h"

namespace foveal::cpu {

Kernel compile(const Machine& machine, const Graph& /*graph*/, const Node& node, const op::Update& op) {
  const Pieces pieces{element_count(node.shape), 8192};
  const auto moment_stride = static_cast<Index>(part_bytes(node.shape) / sizeof(float));
  return {[=](const Launch& launch) {
    const float factor = *launch.in(op::Update::factor);
    if (std::isnan(factor) || factor <= 0) return;
    machine.for_each(pieces.count(), pieces.total, [&](Index piece, int) {
      const float* value = launch.in(op::Update::value) + pieces.begin(piece);
      float* state = launch.out() + pieces.begin(piece);
      if (op.kind == op::Update::assign) {
        std::copy_n(value, pieces.length(piece), state);
      } else {
        const float* schedule = launch.in(op::Update::schedule);
        const Descent descent{op, schedule[0] * op.rate_scale, factor, schedule[1], schedule[2]};
        machine.routines->descend(descent, value, pieces.length(piece), state, moment_stride);
      }
    });
  }};
}

}  // namespace foveal::cpu
