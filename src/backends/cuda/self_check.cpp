#include "backends/cuda/self_check.h"

#include <cmath>

#include "core/check.h"
#include "graph/trace.h"
#include "runtime/plan.h"

namespace foveal::cuda {
namespace {

/// A gated convolution and a transformer block in miniature. Its seeds are its own, so the caller's stay as
/// they are.
Graph tiny_network(const Shape& input) {
  std::uint64_t seed = 0;
  const auto random = [&](const Shape& shape) { return Parameter(Tensor::normal(shape, 0.25F, ++seed)); };
  Trace trace;
  const Value weight = random({16, 3, 3, 3});
  Value x = max_pool2d(conv2d(trace.input(input), weight, {}, {.padding = 1}).relu(), {});
  x = (x * x.mean({2, 3}, true).sigmoid()).reshape({input[0], 16, -1}).permute({0, 2, 1});
  const Value row = random({16});
  const Value normal = layer_norm(x, row + 1, row, 1e-5F);
  x = x + linear(attention(normal, normal, normal, 2), random({16, 16}), row).gelu();
  return trace.finish({x});
}

Tensor run(const Graph& graph, const std::shared_ptr<const Backend>& backend, const Tensor& input) {
  const Plan plan(optimize(graph, backend->fusions()), std::make_shared<ConstantStore>(backend));
  Tensor output = Tensor::uninitialized(graph[graph.outputs[0]].shape);
  const float* from = input.data();
  float* to = output.data();
  for (int round = 0; round < 2; ++round) plan.run({&from, 1}, {&to, 1});  // The second is a replay.
  return output;
}

}  // namespace

void check_against_cpu(const std::shared_ptr<const Backend>& gpu, const std::shared_ptr<const Backend>& cpu,
                       int precision) {
  const Tensor input = Tensor::normal({2, 3, 8, 8}, 1, 0);
  const Graph graph = tiny_network(input.shape());
  const Tensor expected = run(graph, cpu, input);
  const Tensor actual = run(graph, gpu, input);
  const float tolerance = precision == 16 ? 2e-2F : 1e-4F;
  for (Index i = 0; i < actual.size(); ++i) {
    if (std::abs(actual.data()[i] - expected.data()[i]) <= tolerance) continue;
    fail("the {} computed {} where the CPU computed {} in a start-up check, so Foveal will not use it",
         gpu->describe().hardware, actual.data()[i], expected.data()[i]);
  }
}

}  // namespace foveal::cuda
