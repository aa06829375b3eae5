#include "backends/cpu/kernels.h"
#include "backends/cpu/left_operand.h"
#include "backends/cpu/winograd.h"

namespace foveal::cpu {
namespace {

using op::Product;

/// Multiplies each block of the input by each panel of the weight.
///
/// With blocks to spare, a thread packs one and multiplies it by every panel while it is in its cache. With
/// few, the threads first pack them all together, then share out the panels.
template <class Operand>
class ProductKernel {
 public:
  ProductKernel(const Machine& machine, const Graph& graph, const Node& node)
      : machine_(machine),
        routines_(&machine.products(*graph.input(node, Product::weight).as<op::PackWeight>())),
        op_(*node.as<Product>()),
        sliding_(sliding_of(graph, node)),
        left_(*routines_, graph, node),
        columns_{sliding_.out_channels / sliding_.window.groups, routines_->panel_width},
        panel_bytes_(PanelLayout(*routines_, graph.input(node, Product::weight).shape, sliding_.window.groups)
                         .panel_bytes),
        by_blocks_(machine.pool->size() == 1 || left_.blocks() >= 3 * machine.pool->size()),
        packed_bytes_(left_.block_bytes() * (by_blocks_ ? machine.pool->size() : left_.blocks())),
        sums_at_(packed_bytes_ + left_.worker_bytes() * machine.pool->size()),
        summary_offset_(part_bytes(node.shape)),
        work_(multiply_adds(graph, node) / 8) {}

  std::size_t scratch_bytes() const {
    const Index sums = op_.summary ? sliding_.batch * left_.bands() * sliding_.out_channels : 0;
    return sums_at_ + sums * sizeof(float);
  }

  void operator()(const Launch& launch) const {
    if (by_blocks_) {
      run_by_blocks(launch);
    } else {
      run_by_panels(launch);
    }
    if (op_.summary) summarize(launch);
  }

 private:
  void run_by_blocks(const Launch& launch) const {
    machine_.for_each(left_.blocks(), work_, [&](Index index, int worker) {
      const Block block = left_.block(index);
      std::byte* packed = launch.scratch + worker * left_.block_bytes();
      for (Index part = 0; left_.block_bytes() > 0 && part < left_.parts(); ++part)
        left_.pack(launch, block, part, packed);
      for (Index panel = 0; panel < columns_.count(); ++panel) multiply(launch, block, packed, panel, worker);
    });
  }

  void run_by_panels(const Launch& launch) const {
    const auto packed = [&](Index index) { return launch.scratch + index * left_.block_bytes(); };
    if (left_.block_bytes() > 0) {
      const Index parts = left_.parts();
      machine_.for_each(left_.blocks() * parts, sliding_.batch * sliding_.pixels() * sliding_.channels,
                        [&](Index task, int) {
                          left_.pack(launch, left_.block(task / parts), task % parts, packed(task / parts));
                        });
    }
    const Index panels = columns_.count();
    machine_.for_each(left_.blocks() * panels, work_, [&](Index task, int worker) {
      multiply(launch, left_.block(task / panels), packed(task / panels), task % panels, worker);
    });
  }

  void multiply(const Launch& launch, const Block& block, const std::byte* packed, Index panel,
                int worker) const {
    const Index width = sliding_.out_channels;
    const Index column = block.group * columns_.total + columns_.begin(panel);
    const auto optional = [&](int slot, Index offset) {
      return launch.in(slot) != nullptr ? launch.in(slot) + offset : nullptr;
    };

    Multiply job{.rows = block.rows};
    job.panel = launch.inputs[Product::weight] +
                (block.group * columns_.count() + panel) * Operand::kPanelsPerColumn * panel_bytes_;
    job.columns = columns_.length(panel);
    job.prefetch_bytes = panel + 1 < columns_.count() ? panel_bytes_ : 0;
    job.out = launch.out() + block.first_row * width + column;
    job.out_stride = width;
    job.bias = optional(Product::bias, column);
    job.gate = optional(Product::output_gate, block.image * width + column);
    job.residual = optional(Product::residual, block.first_row * width + column);
    job.activation = op_.activation;
    if (op_.summary) {
      job.column_sums = band_sums(launch, block.image) + block.band * width + column;
      job.summand = op_.summary->each;
      std::fill_n(job.column_sums, job.columns, 0.0F);
    }
    left_.multiply(launch, block, packed, job,
                   launch.scratch + packed_bytes_ + worker * left_.worker_bytes());
  }

  /// An image's partial summaries, as [band, channel].
  float* band_sums(const Launch& launch, Index image) const {
    return reinterpret_cast<float*>(launch.scratch + sums_at_) +
           image * left_.bands() * sliding_.out_channels;
  }

  void summarize(const Launch& launch) const {
    const Index width = sliding_.out_channels;
    const float factor = op_.summary->mean ? 1 / static_cast<float>(sliding_.out_pixels()) : 1;
    auto* summary = reinterpret_cast<float*>(launch.output + summary_offset_);
    for (Index image = 0; image < sliding_.batch; ++image) {
      machine_.routines->sum_columns(Function::identity,
                                     {band_sums(launch, image), left_.bands(), width, width}, factor,
                                     summary + image * width);
    }
  }

  Machine machine_;
  const ProductRoutines* routines_;
  Product op_;
  Sliding sliding_;
  Operand left_;
  /// The output channels of one group.
  Pieces columns_;
  Index panel_bytes_;
  bool by_blocks_;
  /// The scratch memory is the packed blocks, each thread's own, and the bands' sums.
  Index packed_bytes_, sums_at_;
  std::size_t summary_offset_;
  Index work_;
};

template <class Operand>
Kernel compile_with(const Machine& machine, const Graph& graph, const Node& node) {
  const ProductKernel<Operand> kernel(machine, graph, node);
  return {.run = kernel, .scratch_bytes = kernel.scratch_bytes(), .may_overwrite = Product::residual};
}

}  // namespace

Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Product& /*op*/) {
  return WinogradOperand::suits(machine.products(format_of(machine, graph, node)), graph, node)
             ? compile_with<WinogradOperand>(machine, graph, node)
             : compile_with<LeftOperand>(machine, graph, node);
}

}  // namespace foveal::cpu
