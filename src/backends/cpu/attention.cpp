#include <cmath>
#include <utility>
#include <vector>

#include "backends/cpu/kernels.h"

namespace foveal::cpu {
namespace {

/// A task takes a few queries of one head from scores through softmax to output, so the scores stay in cache
/// and memory grows only linearly with the tokens. A thread keeps a head's keys and values packed for as
/// long as its tasks stay with that head.
class AttentionKernel {
 public:
  AttentionKernel(const Machine& machine, const Graph& graph, const Node& node)
      : machine_(machine),
        routines_(&machine.products(machine.precision_of(node))),
        sizes_(attention_sizes_of(graph, node)),
        queries_(Pieces::even(sizes_.queries, 6 * routines_->tile_rows, routines_->tile_rows)),
        keys_{sizes_.keys, routines_->panel_width},
        values_{sizes_.value_width, routines_->panel_width},
        key_panel_bytes_(routines_->panel_bytes(1, sizes_.key_width)),
        value_panel_bytes_(routines_->panel_bytes(1, sizes_.keys)),
        query_stride_(padded_stride(sizes_.key_width * routines_->element_bytes)),
        score_stride_(padded_stride(sizes_.keys * Index{sizeof(float)})),
        work_(multiply_adds(graph, node) / 8) {
    for (Index row = 0; row < queries_.size; ++row) {
      query_offsets_.push_back(row * query_stride_);
      score_offsets_.push_back(row * score_stride_);
    }
    const auto reserve = [&](Index bytes) {
      return std::exchange(worker_bytes_, worker_bytes_ + round_up(bytes, kSlack));
    };
    reserve(sizeof(Index));  // The head that is packed.
    keys_at_ = reserve(keys_.count() * key_panel_bytes_);
    values_at_ = reserve(values_.count() * value_panel_bytes_);
    queries_at_ = reserve(queries_.size * query_stride_);
    scores_at_ = reserve(queries_.size * score_stride_);
    scales_at_ = reserve(queries_.size * Index{sizeof(float)});
  }

  std::size_t scratch_bytes() const { return worker_bytes_ * machine_.pool->size(); }

  void operator()(const Launch& launch) const {
    const auto packed_head = [&](int worker) -> Index& {
      return *reinterpret_cast<Index*>(launch.scratch + worker * worker_bytes_);
    };
    for (int worker = 0; worker < machine_.pool->size(); ++worker) packed_head(worker) = -1;
    machine_.for_each(sizes_.batch * sizes_.heads * queries_.count(), work_, [&](Index task, int worker) {
      std::byte* scratch = launch.scratch + worker * worker_bytes_;
      const Index head = task / queries_.count();
      if (std::exchange(packed_head(worker), head) != head) pack_head(launch, head, scratch);
      attend(launch, head, task % queries_.count(), scratch);
    });
  }

 private:
  enum Slot { q, k, v };

  /// Some tokens of one head, where heads are numbered through all images.
  Matrix tokens(const Launch& launch, Slot slot, Index head, Index first, Index count) const {
    const Index width = slot == v ? sizes_.value_width : sizes_.key_width;
    const Index row = head / sizes_.heads * (slot == q ? sizes_.queries : sizes_.keys) + first;
    const Index column = sizes_.first_column[slot] + head % sizes_.heads * width;
    return {launch.in(slot) + row * sizes_.stride[slot] + column, count, width, sizes_.stride[slot]};
  }

  void pack_head(const Launch& launch, Index head, std::byte* scratch) const {
    for (Index panel = 0; panel < keys_.count(); ++panel) {
      routines_->pack_transposed(tokens(launch, k, head, keys_.begin(panel), keys_.length(panel)), 1,
                                 scratch + keys_at_ + panel * key_panel_bytes_);
    }
    const Matrix all = tokens(launch, v, head, 0, sizes_.keys);
    for (Index panel = 0; panel < values_.count(); ++panel) {
      routines_->pack_panel({all.data + values_.begin(panel), all.rows, values_.length(panel), all.stride},
                            scratch + values_at_ + panel * value_panel_bytes_);
    }
  }

  void attend(const Launch& launch, Index head, Index piece, std::byte* scratch) const {
    const Index rows = queries_.length(piece);
    auto* scales = reinterpret_cast<float*>(scratch + scales_at_);
    auto* scores = reinterpret_cast<float*>(scratch + scores_at_);
    const Index score_floats = score_stride_ / Index{sizeof(float)};
    routines_->pack_rows(tokens(launch, q, head, queries_.begin(piece), rows), {},
                         {scratch + queries_at_, query_stride_, scales});

    Multiply job{.left = scratch + queries_at_,
                 .row_offsets = query_offsets_.data(),
                 .row_scales = scales,
                 .scale_stride = 1,
                 .rows = rows,
                 .segment_length = sizes_.key_width,
                 .out_stride = score_floats};
    for (Index panel = 0; panel < keys_.count(); ++panel) {
      job.panel = scratch + keys_at_ + panel * key_panel_bytes_;
      job.columns = round_up(keys_.length(panel), routines_->lanes);  // The scores have room to spare.
      job.out = scores + keys_.begin(panel);
      routines_->multiply(job);
    }

    routines_->pack_softmax(scores, rows, sizes_.keys, score_floats,
                            1 / std::sqrt(static_cast<float>(sizes_.key_width)), scales);

    job.left = scratch + scores_at_;
    job.row_offsets = score_offsets_.data();
    job.segment_length = sizes_.keys;
    job.out_stride = sizes_.heads * sizes_.value_width;
    const Index first_row = head / sizes_.heads * sizes_.queries + queries_.begin(piece);
    for (Index panel = 0; panel < values_.count(); ++panel) {
      job.panel = scratch + values_at_ + panel * value_panel_bytes_;
      job.columns = values_.length(panel);
      job.out = launch.out() + first_row * job.out_stride + head % sizes_.heads * sizes_.value_width +
                values_.begin(panel);
      routines_->multiply(job);
    }
  }

  Machine machine_;
  const ProductRoutines* routines_;
  AttentionSizes sizes_;
  Pieces queries_, keys_, values_;
  Index key_panel_bytes_, value_panel_bytes_;
  Index query_stride_, score_stride_;
  Index work_;
  std::vector<Index> query_offsets_, score_offsets_;
  /// One thread's scratch memory, and the places in it.
  Index worker_bytes_ = 0;
  Index keys_at_, values_at_, queries_at_, scores_at_, scales_at_;
};

}  // namespace

Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Attention& /*op*/) {
  const AttentionKernel kernel(machine, graph, node);
  return {.run = kernel, .scratch_bytes = kernel.scratch_bytes()};
}

}  // namespace foveal::cpu
