#pragma once

#include <vector>

#include "backends/cuda/kernels/elements.h"
#include "runtime/backend.h"

namespace foveal::cuda {

/// Remembers the storage of a node's inputs and result, to pair it with a launch's addresses.
class Operands {
 public:
  Operands(const Graph& graph, const Node& node) : result_(node.storage) {
    for (const NodeId id : node.inputs)
      inputs_.push_back(id == kNoNode ? Storage::float32 : graph[id].storage);
  }

  Array in(const Launch& launch, int slot) const { return {launch.inputs[slot], inputs_[slot]}; }
  Array out(const Launch& launch) const { return {launch.output, result_}; }

 private:
  std::vector<Storage> inputs_;
  Storage result_;
};

/// Returns make.operator()<N>() for the widest N, kVector or 1, that `whole_vectors` allows.
template <class Make>
auto by_width(bool whole_vectors, const Make& make) {
  return whole_vectors ? make.template operator()<kVector>() : make.template operator()<1>();
}

}  // namespace foveal::cuda
