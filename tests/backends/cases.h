#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace foveal::test {

struct Case {
  std::string name;
  /// As traced, before any pass.
  Graph graph;
  /// Whether it is the gradient of another case.
  bool is_gradient = false;
};

/// The nodes that a case is differentiated by: its inputs, then its parameters but for scalars and seeds.
std::vector<NodeId> sources_of(const Graph& graph);

/// The gradients by sources_of(graph) of the sum of its outputs times as many further inputs.
Graph gradient_of(const Graph& graph);

/// Every op, alone and in the company that passes rewrite, on sizes that do and do not fill a tile. Then
/// the gradient of each that has one, under the same name plus "_gradient".
///
/// FOVEAL_CASES in the environment keeps those whose names match it, as a pattern of Bash's with extglob.
const std::vector<Case>& cases();

}  // namespace foveal::test
