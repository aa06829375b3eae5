#include "backends/cuda/backend.h"

#include <utility>

#include "backends/cuda/candidates.h"
#include "backends/cuda/lower.h"
#include "backends/cuda/queue.h"
#include "backends/cuda/tuner.h"
#include "core/check.h"

namespace foveal::cuda {
namespace {

/// Leaves kernels room to count a block past the end in an int.
constexpr Index kMostElements = (Index{1} << 31) - (1 << 20);

class CudaBackend final : public Backend {
 public:
  CudaBackend(std::shared_ptr<ThreadPool> threads, int precision, std::optional<int> candidate)
      : Backend(std::move(threads)), gpu_(gpu()), precision_(precision), candidate_(candidate) {}

  Engine describe() const override {
    return {gpu_.name, precision_ == 16 ? "float16" : "float32", pool().size()};
  }
  bool uses_host_memory() const override { return false; }
  Buffer allocate(std::size_t bytes) const override { return allocate_device(bytes); }
  std::unique_ptr<Queue> make_queue() const override { return std::make_unique<StreamQueue>(pool()); }
  Fusions fusions() const override { return kFusions; }

  Graph lower(const Graph& graph) const override {
    Graph lowered = cuda::lower(graph, precision_);
    for (const Node& node : lowered.nodes) {
      if (element_count(node.shape) > kMostElements)
        fail("a value of shape {} is too large for the CUDA back end; try a smaller batch",
             to_string(node.shape));
    }
    return lowered;
  }

  Kernel compile(const Graph& graph, const Node& node) const override {
    if (node.as<op::Product>() || node.as<op::Attention>()) return choose(graph, node);
    if (std::optional<Kernel> kernel = compile_reduction(graph, node)) return *kernel;
    if (std::optional<Kernel> kernel = compile_map(graph, node)) return *kernel;
    fail("the CUDA back end was given a node that it has no kernel for");
  }

 private:
  Kernel choose(const Graph& graph, const Node& node) const {
    if (!candidate_) return fastest_candidate(graph, node, pool());
    const std::vector<Candidate> candidates = candidates_for(graph, node, true);
    return candidates[*candidate_ % candidates.size()].kernel;
  }

  const Gpu& gpu_;
  int precision_;
  std::optional<int> candidate_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(int precision, std::shared_ptr<ThreadPool> pool,
                                      std::optional<int> candidate) {
  return std::make_shared<CudaBackend>(std::move(pool), precision, candidate);
}

}  // namespace foveal::cuda
