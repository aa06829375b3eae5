// The gradient rules against finite differences. ops_test.cpp then holds each back end to the reference.

#include "backends/cases.h"
#include "backends/reference/backend.h"
#include "support/expect.h"
#include "support/run_graph.h"

namespace foveal::test {
namespace {

double dot(const Tensor& a, const Tensor& b) {
  double total = 0;
  for (Index i = 0; i < a.size(); ++i) total += double{a.data()[i]} * b.data()[i];
  return total;
}

Tensor moved(const Tensor& from, const Tensor& direction, double distance) {
  Tensor to = from.clone();
  for (Index i = 0; i < to.size(); ++i) to.data()[i] += static_cast<float>(distance * direction.data()[i]);
  return to;
}

/// What gradient_of() differentiates, with one source replaced. `inputs` are those of the gradient's graph.
double objective(Graph graph, std::vector<Tensor> inputs, NodeId source, const Tensor& values) {
  const std::size_t count = graph.inputs.size();
  const std::vector<Tensor> weights(inputs.begin() + static_cast<Index>(count), inputs.end());
  inputs.resize(count);
  Node& node = graph.nodes[source];
  if (const auto* input = node.as<op::Input>()) {
    inputs[input->position] = values;
  } else {
    node.source = Parameter(values).version();
  }
  const std::vector<Tensor> outputs = run(graph, reference::make_backend(), inputs);
  double total = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i) total += dot(outputs[i], weights[i]);
  return total;
}

TEST(Gradients, AgreeWithFiniteDifferences) {
  for (const Case& test : cases()) {
    if (test.is_gradient) continue;
    const Graph backward = gradient_of(test.graph);
    const std::vector<Tensor> inputs = random_inputs(backward);
    const std::vector<Tensor> claimed = run(backward, reference::make_backend(), inputs);
    const std::vector<NodeId> sources = sources_of(test.graph);
    double rounding = 0;  // What storing the outputs as floats does to the objective.
    for (const Tensor& y : run(test.graph, reference::make_backend(), random_inputs(test.graph)))
      rounding += 2e-7 * std::sqrt(dot(y, y));
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const Node& node = test.graph[sources[i]];
      const Tensor at = node.source ? node.source->load() : inputs[i];
      // Half along the claimed gradient, which tests its size, and half at random, which finds what it
      // misses.
      const double length = std::sqrt(dot(claimed[i], claimed[i]));
      const double typical = length / std::sqrt(at.size());
      const Tensor direction =
          moved(Tensor::normal(at.shape(), 1, i), claimed[i], typical > 0 ? 1 / typical : 0);
      const double step = 1e-4 * std::sqrt(dot(at, at) / static_cast<double>(at.size()));
      const auto value = [&](double distance) {
        return objective(test.graph, inputs, sources[i], moved(at, direction, distance));
      };
      EXPECT_NEAR((value(step) - value(-step)) / (2 * step), dot(claimed[i], direction),
                  0.01 * length * std::sqrt(at.size()) + rounding / step)
          << "source " << i << " of " << test.name;
    }
  }
}

}  // namespace
}  // namespace foveal::test
