#include "graph/trace.h"

#include <algorithm>
#include <atomic>
#include <string_view>
#include <utility>

#include "core/check.h"
#include "graph/geometry.h"

namespace foveal {
namespace {

thread_local Trace* innermost = nullptr;
std::atomic<std::uint32_t> traces_begun = 0;

}  // namespace

Trace::Trace() : serial_(++traces_begun), outer_(std::exchange(innermost, this)) {}

Trace::~Trace() { innermost = outer_; }

Trace& Trace::current() {
  check(innermost != nullptr, "a Value can only be used inside a forward function that is being traced");
  return *innermost;
}

Value Trace::input(const Shape& shape) {
  check(element_count(shape) > 0, "the input is empty: its shape is {}", to_string(shape));
  const Value input = add({.op = op::Input{static_cast<int>(graph_.inputs.size())}, .shape = shape});
  graph_.inputs.push_back(id(input));
  return input;
}

Value Trace::constant(const Parameter& parameter) {
  if (training) {
    const auto state = std::ranges::find(training->states, parameter, &std::pair<Parameter, Value>::first);
    if (state != training->states.end()) return state->second;
  }
  parameters_.push_back(parameter);
  const auto version = parameter.version();
  return add({.op = op::Constant{version->id}, .shape = parameter.shape(), .source = version});
}

Value Trace::add(Node node) {
  if (node.bytes == 0) node.bytes = float_bytes(node.shape);
  node.constant = !node.as<op::Input>() && !node.as<op::State>() &&
                  std::ranges::all_of(
                      node.inputs, [&](NodeId input) { return input == kNoNode || graph_[input].constant; });
  const auto [entry, is_new] = known_.try_emplace({node.inputs, node.shape, node.op}, graph_.size());
  if (is_new) graph_.nodes.push_back(std::move(node));
  return value(entry->second);
}

NodeId Trace::id(Value value) const {
  check(value.trace_ == serial_, "a Value was kept from an earlier trace; keep a Parameter instead");
  return value.node_;
}

Graph Trace::finish(const std::vector<Value>& outputs) {
  graph_.outputs.clear();
  for (const Value output : outputs) graph_.outputs.push_back(id(output));
  return without_dead_nodes(graph_);
}

NodeId id_of(Value value) { return Trace::current().id(value); }

Value value_of(NodeId id) { return Trace::current().value(id); }

const Node& node_of(Value value) { return Trace::current().graph()[id_of(value)]; }

Value emit(Op op, const std::vector<std::optional<Value>>& inputs, Shape shape) {
  Node node{.op = std::move(op), .shape = std::move(shape)};
  for (const auto& input : inputs) node.inputs.push_back(input ? id_of(*input) : kNoNode);
  return Trace::current().add(std::move(node));
}

Value literal(const Tensor& values) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), float_bytes(values.shape()));
  const std::uint64_t version = std::hash<std::string_view>()(bytes) | std::uint64_t{1}
                                                                           << 63;  // No parameter's.
  return Trace::current().add(
      {.op = op::Constant{version}, .shape = values.shape(), .source = Parameter(values).version()});
}

std::vector<Value> emit_parts(Op op, const std::vector<Value>& inputs, const std::vector<Shape>& shapes) {
  Node node{.op = std::move(op), .shape = shapes[0]};
  for (const Value input : inputs) node.inputs.push_back(id_of(input));
  for (const Shape& shape : shapes) node.bytes += part_bytes(shape);
  std::vector<Value> parts{Trace::current().add(std::move(node))};
  std::size_t offset = 0;
  for (std::size_t i = 1; i < shapes.size(); ++i) {
    offset += part_bytes(shapes[i - 1]);
    parts.push_back(emit(op::View{offset}, {parts[0]}, shapes[i]));
  }
  return parts;
}

Value::Value(const Parameter& parameter) : Value(Trace::current().constant(parameter)) {}

Value::Value(float scalar) : Value(literal(Tensor({}, {scalar}))) {}

const Shape& Value::shape() const { return node_of(*this).shape; }

int Value::rank() const { return static_cast<int>(shape().size()); }

}  // namespace foveal
