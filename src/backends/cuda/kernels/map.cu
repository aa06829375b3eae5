#include "backends/cuda/kernels/map.h"

#include "backends/cuda/kernels/kernels.h"
#include "backends/cuda/kernels/launch.cuh"

namespace foveal::cuda {
namespace {

constexpr int kThreads = 256;

template <class Task>
struct Counted {
  Task task;
  unsigned count;
};

template <class Task>
__global__ void map_kernel(const __grid_constant__ Counted<Task> all) {
  const unsigned index = (blockIdx.x * kThreads + threadIdx.x) * Task::kWidth;
  await_inputs();
  if (index < all.count) all.task(static_cast<int>(index));
}

struct OnGpu {
  template <class Task>
  static void run(const Launch& launch, Index count, const Task& task) {
    start(map_kernel<Task>, launch, {dim3(divide_up(count, kThreads * Task::kWidth)), kThreads},
          Counted<Task>{task, static_cast<unsigned>(count)});
  }
};

}  // namespace

std::optional<Kernel> compile_map(const Graph& graph, const Node& node) {
  return MapCompiler<OnGpu>(graph, node).compile();
}

Kernel compile_epilogue(const Graph& graph, const Node& node, Storage sums) {
  return MapCompiler<OnGpu>(graph, node).epilogue(sums);
}

}  // namespace foveal::cuda
