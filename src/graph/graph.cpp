#include "graph/graph.h"

namespace foveal {

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.size());
  for (const NodeId id : graph.outputs) ++uses[id];
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (graph[id].as<op::Update>() != nullptr) ++uses[id];
    if (uses[id] == 0) continue;
    for (const NodeId input : graph[id].inputs) {
      if (input != kNoNode) ++uses[input];
    }
  }
  return uses;
}

Graph without_dead_nodes(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<NodeId> moved(graph.size(), kNoNode);
  const auto renumber = [&](std::vector<NodeId>& ids) {
    for (NodeId& id : ids) {
      if (id != kNoNode) id = moved[id];
    }
  };
  Graph live{.inputs = graph.inputs, .outputs = graph.outputs};
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (uses[id] == 0 && graph[id].as<op::Input>() == nullptr) continue;
    moved[id] = live.size();
    renumber(live.nodes.emplace_back(graph[id]).inputs);
  }
  renumber(live.inputs);
  renumber(live.outputs);
  return live;
}

}  // namespace foveal
