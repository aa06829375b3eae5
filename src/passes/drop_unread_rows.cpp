// Rows are positions along the last axis but one. A backward sweep finds the range of rows that each node
// must supply; the nodes whose rows are independent of each other then compute only that range.

#include <algorithm>
#include <limits>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace foveal {
namespace {

struct Rows {
  Index begin = std::numeric_limits<Index>::max();
  Index end = 0;

  void include(Rows other) {
    begin = std::min(begin, other.begin);
    end = std::max(end, other.end);
  }
};

Index row_count(const Node& node) { return node.shape.size() < 2 ? 1 : node.shape[node.shape.size() - 2]; }

const op::Slice* as_row_slice(const Node& node) {
  const auto* slice = node.as<op::Slice>();
  return slice != nullptr && slice->axis == std::ssize(node.shape) - 2 ? slice : nullptr;
}

/// Whether a row of the result needs only the same row of this input.
bool reads_by_row(const Graph& graph, const Node& node, int slot) {
  if (node.as<op::Arithmetic>()) return row_count(graph.input(node, slot)) == row_count(node);
  if (const auto* product = node.as<op::Product>()) return slot == op::Product::x && !product->window;
  if (node.as<op::Slice>()) return as_row_slice(node) == nullptr;
  return slot == 0 && (node.as<op::Unary>() || node.as<op::LayerNorm>() || node.as<op::Softmax>() ||
                       node.as<op::Attention>());
}

bool can_narrow(const Graph& graph, const Node& node) {
  return node.as<op::Arithmetic>() || (!node.inputs.empty() && reads_by_row(graph, node, 0));
}

/// The rows that each node will compute.
std::vector<Rows> rows_needed(const Graph& graph) {
  std::vector<Rows> needed(graph.size());
  const auto all_of = [&](NodeId id) { return Rows{0, row_count(graph[id])}; };
  for (const NodeId id : graph.outputs) needed[id] = all_of(id);
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (!can_narrow(graph, node)) needed[id] = all_of(id);
    for (int slot = 0; slot < std::ssize(node.inputs); ++slot) {
      if (!node.has(slot)) continue;
      const NodeId input = node.inputs[slot];
      if (const auto* slice = as_row_slice(node)) {
        needed[input].include({slice->begin, slice->begin + row_count(node)});
      } else {
        needed[input].include(reads_by_row(graph, node, slot) ? needed[id] : all_of(input));
      }
    }
  }
  return needed;
}

}  // namespace

Graph drop_unread_rows(const Graph& graph) {
  const std::vector<Rows> needed = rows_needed(graph);
  return rewrite(graph, [&](Site& site) -> std::optional<Value> {
    const Node& old = graph[site.id];
    const auto rows_of_input = [&](int slot, Rows rows) {
      const Index first = needed[old.inputs[slot]].begin;
      return site.input(slot).slice(-2, rows.begin - first, rows.end - first);
    };
    if (const auto* slice = as_row_slice(old))
      return rows_of_input(0, {slice->begin, slice->begin + row_count(old)});
    if (row_count(old) == 1 || !can_narrow(graph, old)) return std::nullopt;

    const Rows rows = needed[site.id];
    for (int slot = 0; slot < std::ssize(old.inputs); ++slot) {
      if (old.has(slot) && reads_by_row(graph, old, slot))
        site.node.inputs[slot] = id_of(rows_of_input(slot, rows));
    }
    Shape shape = old.shape;
    shape[shape.size() - 2] = rows.end - rows.begin;
    return add(site.node, shape);
  });
}

}  // namespace foveal
