#pragma once

#include <algorithm>

#include "backends/cpu/routines.h"
#include "core/arithmetic.h"
#include "graph/geometry.h"
#include "runtime/backend.h"

namespace foveal::cpu {

/// What kernels run on.
struct Machine {
  const Routines* routines;
  ThreadPool* pool;
  int precision;
  /// Whether the processor gains from paired formats.
  bool pairs = false;

  const ProductRoutines& products(int bits, bool paired = false) const {
    const Formats& formats = paired ? routines->paired : routines->plain;
    return bits == 32 ? formats.float32 : bits == 16 ? formats.int16 : formats.int8;
  }
  const ProductRoutines& products(const op::PackWeight& op) const {
    return products(op.precision, op.paired);
  }
  /// Of any product that format_of() does not choose bytes for.
  int precision_of(const Node& node) const { return node.constant ? 32 : std::max(precision, 16); }

  /// Like ThreadPool::for_each, but on the calling thread if the work in all is too little to share.
  /// `work` counts elements that are each touched by a few instructions.
  template <class Body>
  void for_each(Index tasks, Index work, const Body& body) const {
    constexpr Index kWorthSharing = 1 << 14;
    if (work >= kWorthSharing) return pool->for_each(tasks, body);
    for (Index task = 0; task < tasks; ++task) body(task, 0);
  }
};

/// [0, total) cut into pieces of one size, but for a shorter last one.
struct Pieces {
  Index total = 0;
  Index size = 1;

  /// As few and as even as they can be, with a size that is a multiple of `unit` and about `most` at most.
  static Pieces even(Index total, Index most, Index unit = 1) {
    return {total, round_up(divide_up(total, divide_up(total, std::max<Index>(most, 1))), unit)};
  }
  Index count() const { return divide_up(total, size); }
  Index begin(Index piece) const { return piece * size; }
  Index length(Index piece) const { return std::min(size, total - begin(piece)); }
};

/// Room for a packed row. An odd number of cache lines keeps neighbouring rows in different cache sets.
inline Index padded_stride(Index bytes) { return (divide_up(bytes, kSlack) | 1) * kSlack; }

/// A kernel that calls visit(launch, rows, first_row) for runs of the rows of its first input.
template <class Visit>
Kernel over_rows(const Machine& machine, Index count, Index width, Visit visit) {
  constexpr Index kTaskSize = 8192;
  const Pieces rows = Pieces::even(count, kTaskSize / width);
  return {[=](const Launch& launch) {
    machine.for_each(rows.count(), count * width, [&](Index piece, int) {
      const Index first = rows.begin(piece);
      visit(launch, Matrix{launch.in(0) + first * width, rows.length(piece), width, width}, first);
    });
  }};
}

/// Where a packed weight keeps its panels: those of each group in turn.
struct PanelLayout {
  PanelLayout(const ProductRoutines& routines, const Shape& weight, Index group_count);

  Index count() const { return groups * columns.count(); }

  Index groups;
  /// The output channels of one group.
  Pieces columns;
  Index segments;
  Index segment_length;
  Index panel_bytes;
};

template <class... Kinds>
bool is(const Node& node) {
  return (std::holds_alternative<Kinds>(node.op) || ...);
}

/// The precision and pairing of a Product. With a constant weight they never depend on the batch's size.
op::PackWeight format_of(const Machine& machine, const Graph& graph, const Node& node);

/// If the forward pass keeps more than so many bytes for the backward pass, this keeps them at 16 bits or
/// computes them again.
Graph keep_less(const Graph& graph, std::size_t most_plain_bytes);

/// Gives each Product a packed weight, and each WeightGradient an input that is already padded.
Graph pack_weights(const Machine& machine, const Graph& graph);

Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::PackWeight& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Product& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::WeightGradient& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Attention& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::AttentionGradient& op);

Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Sum& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Softmax& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::LayerNorm& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::LayerNormGradient& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Pool& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::PoolGradient& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Spread& op);

Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Unary& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::UnaryGradient& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Arithmetic& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::DropMask& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Update& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Concat& op);
Kernel compile(const Machine& machine, const Graph& graph, const Node& node, const op::Formula& op);
/// For a Permute, a Slice, a Reverse or a Broadcast.
Kernel compile_copy(const Machine& machine, const Graph& graph, const Node& node);

}  // namespace foveal::cpu
