#include "cuda/support.h"

#include "backends/cuda/device.h"
#include "backends/cuda/kernels/map.h"
#include "backends/cuda/lower.h"
#include "backends/reference/backend.h"
#include "core/memory.h"
#include "runtime/host_backend.h"

namespace foveal::test {
namespace {

using namespace cuda;

struct OnHost {
  template <class Task>
  static void run(const Launch&, Index count, const Task& task) {
    for (int index = 0; index < count; index += Task::kWidth) task(index);
  }
};

Kernel product_on_host(const Graph& graph, const Node& node) {
  const Sliding s = sliding_of(graph, node);
  const bool half = graph.input(node, op::Product::x).storage == Storage::float16;
  const auto dot = by_width(s.channels / s.window.groups % kVector == 0, [&]<int N>() {
    return half ? &ProductTask::dot<N, Storage::float16> : &ProductTask::dot<N, Storage::float32>;
  });
  const Kernel epilogue = MapCompiler<OnHost>(graph, node).epilogue(Storage::float32);
  const auto run = [=, bind = ProductBinder(graph, node)](const Launch& launch) {
    const ProductTask task = bind(launch);
    auto* sum = reinterpret_cast<float*>(launch.scratch);
    for (int row = 0; row < task.rows; ++row) {
      for (int column = 0; column < task.columns; ++column)
        *sum++ = (task.*dot)(row, column, 0, 2) + (task.*dot)(row, column, 1, 2);
    }
    epilogue.run(launch);
  };
  return {run, float_bytes(node.shape)};
}

void convert(const Array& from, const Array& to, Index count) {
  for (int i = 0; i < count; ++i) to.store(i, from.load<1>(i));
}

Kernel by_reference(const Graph& graph, const Node& node) {
  std::vector<Shape> shapes(node.inputs.size());
  std::ranges::transform(node.inputs, shapes.begin(), [&](NodeId id) { return graph[id].shape; });
  return {[shapes, shape = node.shape, operands = Operands(graph, node),
           kernel = reference::make_backend()->compile(graph, node)](const Launch& launch) {
    std::vector<Buffer> floats{allocate_host(float_bytes(shape))};
    Launch widened{.output = floats[0].get()};
    for (int slot = 0; slot < std::ssize(shapes); ++slot) {
      widened.inputs.push_back(floats.emplace_back(allocate_host(float_bytes(shapes[slot]))).get());
      convert(operands.in(launch, slot), {widened.inputs[slot]}, element_count(shapes[slot]));
    }
    kernel.run(widened);
    convert({widened.output}, operands.out(launch), element_count(shape));
  }};
}

class CudaOnHost final : public HostBackend {
 public:
  explicit CudaOnHost(int precision) : HostBackend(ThreadPool::shared(1)), precision_(precision) {}

  Engine describe() const override { return {"host"}; }
  Fusions fusions() const override { return kFusions; }
  Graph lower(const Graph& graph) const override { return cuda::lower(graph, precision_); }

  Kernel compile(const Graph& graph, const Node& node) const override {
    if (node.as<op::Product>() != nullptr) return product_on_host(graph, node);
    const std::optional<Kernel> kernel = MapCompiler<OnHost>(graph, node).compile();
    return kernel ? *kernel : by_reference(graph, node);
  }

 private:
  int precision_;
};

}  // namespace

std::string why_no_gpu() {
  try {
    gpu();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::shared_ptr<Backend> cuda_on_host(int precision) { return std::make_shared<CudaOnHost>(precision); }

}  // namespace foveal::test
