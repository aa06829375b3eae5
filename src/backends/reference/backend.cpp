#include "backends/reference/backend.h"

#include "backends/reference/evaluation.h"
#include "runtime/host_backend.h"

namespace foveal::reference {
namespace {

class ReferenceBackend final : public HostBackend {
 public:
  ReferenceBackend() : HostBackend(ThreadPool::shared(1)) {}

  Engine describe() const override { return {"reference", "float64"}; }

  Kernel compile(const Graph& graph, const Node& node) const override {
    Graph alone;  // The node after its inputs, since a kernel may not refer to its graph.
    Node copy = node;
    for (NodeId& input : copy.inputs) {
      if (input == kNoNode) continue;
      alone.nodes.push_back({.shape = graph[input].shape});
      input = alone.size() - 1;
    }
    return {[alone, copy](const Launch& launch) { evaluate({alone, copy, launch}); }};
  }
};

}  // namespace

std::shared_ptr<Backend> make_backend() { return std::make_shared<ReferenceBackend>(); }

}  // namespace foveal::reference
