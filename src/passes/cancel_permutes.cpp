// Each rule turns op(permute(x)) into permute(op(x)). The permute that it leaves behind is taken up in the
// same way by the next op, or stays if that op needs the order of axes.

#include "ops/ops.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace foveal {
namespace {

using Order = std::vector<int>;

/// x.permute(order), as a single permute even if x is one already.
Value permute_once(Value x, Order order) {
  const Node& node = node_of(x);
  const auto* first = node.as<op::Permute>();
  if (first == nullptr) return x.permute(order);
  for (int& axis : order) axis = first->order[axis];
  return value_of(node.inputs[0]).permute(order);
}

/// The order of a permuted input that is at least as large as every other, or null.
const Order* leading_order(const Site& site) {
  const Node* leader = nullptr;
  for (const NodeId id : site.node.inputs) {
    const Node& input = node_of(value_of(id));
    const bool permuted = input.as<op::Permute>() != nullptr;
    if (leader == nullptr || input.bytes > leader->bytes || (input.bytes == leader->bytes && permuted)) {
      leader = &input;
    }
  }
  const auto* permute = leader->as<op::Permute>();
  return permute != nullptr && leader->shape.size() == site.node.shape.size() ? &permute->order : nullptr;
}

bool takes_any_order(const Node& node) {
  return node.as<op::Unary>() || node.as<op::Arithmetic>() || node.as<op::Sum>() || node.as<op::Slice>() ||
         node.as<op::Concat>();
}

std::optional<Value> sink(Site& site) {
  Node& node = site.node;
  if (const auto* permute = node.as<op::Permute>()) return permute_once(site.input(0), permute->order);
  if (const auto* view = node.as<op::View>(); view != nullptr && view->offset == 0)
    return site.input(0).reshape(node.shape);
  const Order* leading = takes_any_order(node) ? leading_order(site) : nullptr;
  if (leading == nullptr) return std::nullopt;

  const Order& order = *leading;
  const Order inverse = inverse_of(order);
  const int rank = static_cast<int>(order.size());
  for (NodeId& input : node.inputs) input = id_of(permute_once(with_rank(value_of(input), rank), inverse));

  if (const auto* sum = node.as<op::Sum>()) {
    const Order axes(order.begin() + sum->begin, order.begin() + sum->end);
    return sum_over(site.input(0), axes, sum->mean, sum->each).permute(order);
  }
  if (auto* slice = std::get_if<op::Slice>(&node.op)) slice->axis = order[slice->axis];
  if (auto* concat = std::get_if<op::Concat>(&node.op)) concat->axis = order[concat->axis];
  Shape shape;
  for (const int axis : inverse) shape.push_back(node.shape[axis]);
  return add(node, shape).permute(order);
}

}  // namespace

Graph cancel_permutes(const Graph& graph) { return rewrite(graph, sink); }

}  // namespace foveal
