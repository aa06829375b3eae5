#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "graph/trace.h"

namespace foveal {

/// A node that is being copied into a new graph, as a rule sees it.
struct Site {
  /// In the old graph.
  NodeId id;
  /// A copy whose inputs already refer to the new graph, which is the current trace's.
  Node node;
  /// For each input, whether nothing else reads it.
  std::vector<bool> sole_reader;

  Value input(int slot) const { return value_of(node.inputs[slot]); }

  /// The node behind an input if it is of this kind and read only here, so that it can be absorbed.
  /// A constant is never drawn into work that is done on every run.
  template <class Kind>
  const Node* absorbable(int slot) const {
    if (!sole_reader[slot]) return nullptr;
    const Node& producer = node_of(input(slot));
    return producer.as<Kind>() != nullptr && producer.constant == node.constant ? &producer : nullptr;
  }
};

/// Returns what replaces the node, or nothing to keep site.node, which the rule may have edited.
using Rule = std::function<std::optional<Value>(Site& site)>;

/// Copies a graph in order through a rule, and drops what is no longer read.
Graph rewrite(const Graph& graph, const Rule& rule);

/// Copies a graph through a rule into the current trace, which must still be empty. Returns the outputs.
std::vector<Value> replay(const Graph& graph, const Rule& rule = {});

/// Adds a node to the current trace.
Value add(Node node);

/// The same, with another shape.
Value add(Node node, Shape shape);

}  // namespace foveal
