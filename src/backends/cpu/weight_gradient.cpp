#include <array>

#include "backends/cpu/operands.h"

namespace foveal::cpu {
namespace {

/// dW = dYᵀ X, where X holds a window in each row. The dot products run over every pixel of the batch, so
/// they go a chunk at a time: the threads pack a chunk of both matrices, then share out the parts of dW that
/// it adds to. Each element thus adds up its chunks in the same order on any number of threads.
///
/// The input has no padding left. A window's row is one run of it, or with groups each of its pixels is.
class WeightGradientKernel {
 public:
  WeightGradientKernel(const Machine& machine, const Graph& graph, const Node& node)
      : machine_(machine),
        routines_(&machine.products(machine.precision_of(node))),
        s_(sliding_of(graph, node)),
        chunks_(Pieces::even(s_.batch * s_.out_pixels(), kChunk, 2)),
        outputs_(Pieces::even(s_.out_channels / s_.window.groups, 32 * routines_->tile_rows,
                              routines_->tile_rows)),
        run_length_(s_.channels / s_.window.groups * (s_.window.groups == 1 ? s_.window.kernel_width : 1)) {
    for (Index group = 0; group < s_.window.groups; ++group) {
      gradients_.emplace_back(*routines_, layout_, chunks_.size, outputs_.total);
      for (Index run = 0; run < runs(); ++run)
        inputs_.emplace_back(*routines_, layout_, chunks_.size, run_length_);
    }
  }

  std::size_t scratch_bytes() const { return layout_.bytes(); }

  void operator()(const Launch& launch) const {
    for (Index chunk = 0; chunk < chunks_.count(); ++chunk) {
      pack(launch, chunk);
      multiply(launch, chunk);
    }
  }

 private:
  static constexpr Index kChunk = 512;

  Index runs() const { return s_.depth() / run_length_; }

  void pack(const Launch& launch, Index chunk) const {
    const Index first = chunks_.begin(chunk);
    const Index rows = chunks_.length(chunk);
    std::array<Index, kChunk> corners;
    for (Index row = 0; row < rows; ++row) {
      const Index line = (first + row) / s_.out_width;
      const Index top = line / s_.out_height * s_.height + line % s_.out_height * s_.window.stride;
      corners[row] = (top * s_.width + (first + row) % s_.out_width * s_.window.stride) * s_.channels;
    }

    const Index input_panels = inputs_[0].panels().count();
    const Index input_tasks = std::ssize(inputs_) * input_panels;
    const Index gradient_panels = gradients_[0].panels().count();
    const Index work = rows * (s_.out_channels + s_.depth());
    machine_.for_each(input_tasks + s_.window.groups * gradient_panels, work, [&](Index task, int) {
      if (task >= input_tasks) {
        const Index group = (task - input_tasks) / gradient_panels;
        const Matrix dy{launch.in(1) + first * s_.out_channels + group * outputs_.total, rows, outputs_.total,
                        s_.out_channels};
        return gradients_[group].pack(launch.scratch, dy, (task - input_tasks) % gradient_panels);
      }
      const Index room = task / input_panels;
      const Index group_channels = s_.channels / s_.window.groups;
      const Index tap = room % runs() * run_length_ / group_channels;
      const Index pixel = tap / s_.window.kernel_width * s_.width + tap % s_.window.kernel_width;
      const float* x = launch.in(0) + pixel * s_.channels + room / runs() * group_channels;
      inputs_[room].pack(launch.scratch, {x, rows, run_length_, 0}, task % input_panels, corners.data());
    });
  }

  void multiply(const Launch& launch, Index chunk) const {
    const Index rows = chunks_.length(chunk);
    const Index panels = inputs_[0].panels().count();
    const Index tasks_per_piece = std::ssize(inputs_) * panels;
    machine_.for_each(
        outputs_.count() * tasks_per_piece, rows * s_.out_channels * s_.depth() / 8, [&](Index task, int) {
          const Index piece = task / tasks_per_piece;
          const Index room = task % tasks_per_piece / panels;
          const Index group = room / runs();
          const Multiply job = gradients_[group].transposed(launch.scratch, rows, outputs_.begin(piece),
                                                            outputs_.length(piece));
          float* out = launch.out() + (group * outputs_.total + outputs_.begin(piece)) * s_.depth() +
                       room % runs() * run_length_;
          inputs_[room].multiply(launch.scratch, job, {out, s_.depth(), chunk > 0}, task % panels);
        });
  }

  Machine machine_;
  const ProductRoutines* routines_;
  Sliding s_;
  Pieces chunks_;
  /// The output channels of one group.
  Pieces outputs_;
  Index run_length_;
  ScratchLayout layout_;
  /// For each group, and for each run of each group.
  std::vector<PanelRoom> gradients_, inputs_;
};

}  // namespace

Kernel compile(const Machine& machine, const Graph& graph, const Node& node,
               const op::WeightGradient& /*op*/) {
  const WeightGradientKernel kernel(machine, graph, node);
  return {.run = kernel, .scratch_bytes = kernel.scratch_bytes()};
}

}  // namespace foveal::cpu
