// Attention takes a few queries of one head at a time from scores through softmax to output. The scores
// therefore stay in cache, and memory grows only linearly with the tokens.

#include <cmath>
#include <utility>

#include "backends/cpu/operands.h"

namespace foveal::cpu {
namespace {

enum Slot { q, k, v, y, dy };

/// What the forward and the backward kernel share. Heads are numbered through all images.
class Heads {
 protected:
  Heads(const Machine& machine, const Graph& graph, const Node& node, Index tiles_of_queries)
      : machine_(machine),
        routines_(&machine.products(machine.precision_of(node))),
        s_(attention_sizes_of(graph, node)),
        work_(multiply_adds(graph, node) / 8),
        factor_(1 / std::sqrt(static_cast<float>(s_.key_width))),
        pieces_(Pieces::even(s_.queries, tiles_of_queries * routines_->tile_rows, routines_->tile_rows)),
        queries_(*routines_, layout_, pieces_.size, s_.key_width),
        keys_transposed_(*routines_, layout_, s_.key_width, s_.keys),
        scores_(*routines_, layout_, pieces_.size, s_.keys, true) {}

  /// A head's keys, its values, or one piece of its queries.
  Matrix tokens(const Launch& launch, Slot slot, Index head, Index piece = 0) const {
    const Index width = slot == v ? s_.value_width : s_.key_width;
    const Index row = head / s_.heads * (slot == q ? s_.queries : s_.keys) + pieces_.begin(piece);
    const Index column = s_.first_column[slot] + head % s_.heads * width;
    return {launch.in(slot) + row * s_.stride[slot] + column, slot == q ? pieces_.length(piece) : s_.keys,
            width, s_.stride[slot]};
  }

  /// Where a head's token starts in a dense [batch, tokens, heads × width].
  Index dense_offset(Index head, Index token, Index tokens, Index width) const {
    return ((head / s_.heads * tokens + token) * s_.heads + head % s_.heads) * width;
  }

  void compute_scores(const Matrix& queries, std::byte* scratch) const {
    keys_transposed_.multiply(
        scratch, queries_.pack(scratch, queries),
        {.data = scores_.floats(scratch), .stride = scores_.float_stride(), .padded = true});
  }

  std::byte* scratch_of(const Launch& launch, int worker) const {
    return launch.scratch + worker * layout_.bytes();
  }

 public:
  std::size_t scratch_bytes() const { return layout_.bytes() * machine_.pool->size(); }

 protected:
  Machine machine_;
  const ProductRoutines* routines_;
  AttentionSizes s_;
  Index work_;
  float factor_;
  Pieces pieces_;
  /// Of one thread.
  ScratchLayout layout_;
  RowRoom queries_;
  PanelRoom keys_transposed_;
  RowRoom scores_;
};

/// A task is one piece of queries. A thread keeps a head's keys and values packed for as long as its tasks
/// stay with that head.
class Forward : public Heads {
 public:
  Forward(const Machine& machine, const Graph& graph, const Node& node)
      : Heads(machine, graph, node, 6),
        values_(*routines_, layout_, s_.keys, s_.value_width),
        packed_head_(layout_.reserve(sizeof(Index))) {}

  void operator()(const Launch& launch) const {
    const auto packed_head = [&](int worker) -> Index& {
      return *reinterpret_cast<Index*>(scratch_of(launch, worker) + packed_head_);
    };
    for (int worker = 0; worker < machine_.pool->size(); ++worker) packed_head(worker) = -1;
    machine_.for_each(s_.batch * s_.heads * pieces_.count(), work_, [&](Index task, int worker) {
      std::byte* scratch = scratch_of(launch, worker);
      const Index head = task / pieces_.count();
      const Index piece = task % pieces_.count();
      if (std::exchange(packed_head(worker), head) != head) {
        keys_transposed_.pack_transposed(scratch, tokens(launch, k, head));
        values_.pack(scratch, tokens(launch, v, head));
      }
      compute_scores(tokens(launch, q, head, piece), scratch);
      float* out = launch.out() + dense_offset(head, pieces_.begin(piece), s_.queries, s_.value_width);
      values_.multiply(scratch, scores_.pack_softmax(scratch, pieces_.length(piece), factor_),
                       {out, s_.heads * s_.value_width});
    });
  }

 private:
  PanelRoom values_;
  Index packed_head_;
};

/// A task is a whole head, whose pieces add up the gradients of its keys and values. The weights P are
/// computed again rather than kept. With S the scores: dV = Pᵀ dY, dP = dY Vᵀ, dQ = dS K and dK = dSᵀ Q.
class Backward : public Heads {
 public:
  Backward(const Machine& machine, const Graph& graph, const Node& node)
      : Heads(machine, graph, node, 18),
        keys_(*routines_, layout_, s_.keys, s_.key_width),
        values_transposed_(*routines_, layout_, s_.value_width, s_.keys),
        query_panels_(*routines_, layout_, pieces_.size, s_.key_width),
        dy_panels_(*routines_, layout_, pieces_.size, s_.value_width),
        score_panels_(*routines_, layout_, pieces_.size, s_.keys),
        dy_rows_(*routines_, layout_, pieces_.size, s_.value_width),
        dscores_(*routines_, layout_, pieces_.size, s_.keys, true),
        dscore_rows_(*routines_, layout_, pieces_.size, s_.keys),
        dk_at_(part_bytes(node.shape)),
        dv_at_(dk_at_ + part_bytes({s_.batch, s_.keys, s_.heads, s_.key_width})) {}

  void operator()(const Launch& launch) const {
    machine_.for_each(s_.batch * s_.heads, work_, [&](Index head, int worker) {
      std::byte* scratch = scratch_of(launch, worker);
      keys_transposed_.pack_transposed(scratch, tokens(launch, k, head));
      keys_.pack(scratch, tokens(launch, k, head));
      values_transposed_.pack_transposed(scratch, tokens(launch, v, head));
      for (Index piece = 0; piece < pieces_.count(); ++piece) run(launch, head, piece, scratch);
    });
  }

 private:
  void run(const Launch& launch, Index head, Index piece, std::byte* scratch) const {
    const Index first = pieces_.begin(piece);
    const Index rows = pieces_.length(piece);
    const Index key_stride = s_.heads * s_.key_width;
    const Index value_stride = s_.heads * s_.value_width;
    const Matrix queries = tokens(launch, q, head, piece);
    const Matrix gradient{launch.in(dy) + dense_offset(head, first, s_.queries, s_.value_width), rows,
                          s_.value_width, value_stride};
    const Matrix weights = scores_.matrix(scratch, rows);
    const Matrix dscores = dscores_.matrix(scratch, rows);

    compute_scores(queries, scratch);
    machine_.routines->softmax(weights, factor_, scores_.floats(scratch));
    values_transposed_.multiply(scratch, dy_rows_.pack(scratch, gradient),
                                {.data = dscores_.floats(scratch), .stride = dscores.stride, .padded = true});
    machine_.routines->softmax_gradient(weights, factor_, dscores_.floats(scratch));
    keys_.multiply(scratch, dscore_rows_.pack(scratch, dscores),
                   {launch.out() + dense_offset(head, first, s_.queries, s_.key_width), key_stride});

    const auto add_transposed_product = [&](const Matrix& left, const PanelRoom& room, const Matrix& right,
                                            std::size_t part, Index stride) {
      score_panels_.pack(scratch, left);
      room.pack(scratch, right);
      room.multiply(scratch, score_panels_.transposed(scratch, rows, 0, s_.keys),
                    {launch.out(part) + dense_offset(head, 0, s_.keys, right.columns), stride, piece > 0});
    };
    add_transposed_product(weights, dy_panels_, gradient, dv_at_, value_stride);
    add_transposed_product(dscores, query_panels_, queries, dk_at_, key_stride);
  }

  PanelRoom keys_, values_transposed_, query_panels_, dy_panels_, score_panels_;
  RowRoom dy_rows_, dscores_, dscore_rows_;
  std::size_t dk_at_, dv_at_;
};

}  // namespace

Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Attention& /*op*/) {
  const Forward kernel(machine, graph, node);
  return {.run = kernel, .scratch_bytes = kernel.scratch_bytes()};
}

Kernel compile(const Machine& machine, const Graph& graph, const Node& node,
               const op::AttentionGradient& /*op*/) {
  const Backward kernel(machine, graph, node);
  return {.run = kernel, .scratch_bytes = kernel.scratch_bytes()};
}

}  // namespace foveal::cpu
