#include "runtime/constants.h"

#include <algorithm>

namespace foveal {
namespace {

/// Appends a node after all that it depends on, in an order that follows from their structure alone.
void gather(const Graph& graph, NodeId id, std::vector<NodeId>& order) {
  if (id == kNoNode || std::ranges::find(order, id) != order.end()) return;
  for (const NodeId input : graph[id].inputs) gather(graph, input, order);
  order.push_back(id);
}

/// A node's inputs as positions in `order`, with kNoNode kept.
std::vector<int> positions_of_inputs(const Node& node, const std::vector<NodeId>& order) {
  std::vector<int> positions = node.inputs;
  for (int& id : positions) {
    if (id != kNoNode) id = static_cast<int>(std::ranges::find(order, id) - order.begin());
  }
  return positions;
}

/// A value that is kept gets memory of its own, so that no plan holds on to a mapped file.
Buffer load(const Backend& backend, Queue& queue, const Node& node, bool kept) {
  const auto values = std::make_shared<Tensor>(node.source->load());
  if (backend.uses_host_memory() && !kept) return {values, reinterpret_cast<std::byte*>(values->data())};
  Buffer buffer = backend.allocate(node.bytes);
  queue.upload(buffer.get(), values->data(), node.bytes);
  queue.wait();
  return buffer;
}

Buffer compute(const Backend& backend, Queue& queue, const Graph& graph, const std::vector<NodeId>& order) {
  std::vector<Buffer> values;
  for (const NodeId id : order) {
    const Node& node = graph[id];
    const std::vector<int> inputs = positions_of_inputs(node, order);
    if (node.as<op::Constant>() != nullptr) {
      values.push_back(load(backend, queue, node, id == order.back()));
    } else if (const auto* view = node.as<op::View>()) {
      const Buffer base = values[inputs[0]];
      values.emplace_back(base, base.get() + view->offset);
    } else {
      const Kernel kernel = backend.compile(graph, node);
      const Buffer scratch = kernel.scratch_bytes > 0 ? backend.allocate(kernel.scratch_bytes) : nullptr;
      values.push_back(backend.allocate(node.bytes));
      Launch launch{.output = values.back().get(), .scratch = scratch.get(), .queue = &queue};
      for (const int input : inputs)
        launch.inputs.push_back(input == kNoNode ? nullptr : values[input].get());
      kernel.run(launch);
      queue.wait();
    }
  }
  return values.back();
}

}  // namespace

std::vector<Buffer> ConstantStore::fetch(const Graph& graph, const std::vector<NodeId>& ids) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });

  std::vector<std::vector<NodeId>> orders(ids.size());
  std::vector<std::weak_ptr<std::byte>*> entries;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    gather(graph, ids[i], orders[i]);
    Recipe recipe;
    for (const NodeId id : orders[i])
      recipe.emplace_back(graph[id].op, graph[id].shape, positions_of_inputs(graph[id], orders[i]));
    entries.push_back(&known_[recipe]);
  }

  std::vector<Buffer> buffers(ids.size());
  std::vector<std::unique_ptr<Queue>> queues(backend_->pool().size());
  backend_->pool().for_each(std::ssize(ids), [&](Index i, int worker) {
    buffers[i] = entries[i]->lock();
    if (buffers[i]) return;
    if (!queues[worker]) queues[worker] = backend_->make_queue();
    buffers[i] = compute(*backend_, *queues[worker], graph, orders[i]);
  });
  for (std::size_t i = 0; i < ids.size(); ++i) *entries[i] = buffers[i];
  return buffers;
}

}  // namespace foveal
