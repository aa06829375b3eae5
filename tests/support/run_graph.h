#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "graph/trace.h"
#include "passes/passes.h"
#include "runtime/plan.h"

namespace foveal::test {

using Values = std::vector<Value>;

inline Graph trace(const std::vector<Shape>& shapes, const std::function<Values(const Values&)>& function) {
  Trace trace;
  Values inputs;
  inputs.reserve(shapes.size());
  for (const Shape& shape : shapes) inputs.push_back(trace.input(shape));
  return trace.finish(function(inputs));
}

/// Normal values that are the same on every call.
inline std::vector<Tensor> random_inputs(const Graph& graph) {
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const NodeId id : graph.inputs)
    inputs.push_back(Tensor::normal(graph[id].shape, 1, 100 + inputs.size()));
  return inputs;
}

inline std::vector<Tensor> run(const Plan& plan, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs;
  std::vector<const float*> from;
  std::vector<float*> to;
  from.reserve(inputs.size());
  to.reserve(plan.graph().outputs.size());
  for (const Tensor& input : inputs) from.push_back(input.data());
  for (const NodeId id : plan.graph().outputs)
    to.push_back(outputs.emplace_back(Tensor::filled(plan.graph()[id].shape, 777)).data());
  plan.run(from, to);
  return outputs;
}

inline std::vector<Tensor> run(const Graph& graph, const std::shared_ptr<Backend>& backend,
                               const std::vector<Tensor>& inputs) {
  return run(Plan(graph, std::make_shared<ConstantStore>(backend)), inputs);
}

}  // namespace foveal::test
