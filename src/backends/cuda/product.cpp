#include <fmt/core.h>

#include <utility>

#include "backends/cuda/candidates.h"
#include "backends/cuda/cublaslt.h"
#include "backends/cuda/cudnn.h"
#include "backends/cuda/queue.h"
#include "core/arithmetic.h"
#include "core/memory.h"

namespace foveal::cuda {
namespace {

using op::Product;

constexpr int kAlgorithms = 6;
/// Up to this many multiply-adds, a Product's time is that of starting a kernel.
constexpr Index kTiny = 1 << 22;

/// What a library is asked to do beyond the sums.
struct Extras {
  Storage result;
  bool bias = false;
  bool residual = false;
  Function activation = Function::identity;
};

std::vector<Kernel> by_cublaslt(const Sliding& s, Storage operands, const Extras& extras) {
  const Matmul matmul{.rows = s.batch * s.out_pixels(),
                      .columns = s.out_channels,
                      .depth = s.channels,
                      .a = {s.channels},
                      .b = {s.channels},
                      .out = {s.out_channels},
                      .operands = operands,
                      .result = extras.result,
                      .bias = extras.bias,
                      .activation = extras.activation};
  std::vector<Kernel> kernels;
  for (const Matmul::Algorithm& algorithm : cublaslt_algorithms(matmul, kAlgorithms)) {
    const auto run = [=](const Launch& launch) {
      const std::vector<std::byte*>& in = launch.inputs;
      algorithm.run(
          {in[Product::x], in[Product::weight], launch.output, launch.scratch,
           extras.bias ? in[Product::bias] : nullptr, extras.residual ? in[Product::residual] : nullptr},
          stream_of(launch));
    };
    kernels.push_back({run, algorithm.workspace_bytes});
  }
  return kernels;
}

/// None if the library that suits these sizes lacks one of the extras.
std::vector<Kernel> by_library(const Sliding& s, Storage operands, Extras extras) {
  const bool relu = extras.activation == Function::relu;
  const bool simple = relu || extras.activation == Function::identity;
  if (!s.pointwise()) {
    if (!simple || extras.result != operands) return {};
    return cudnn_kernels({s, operands, extras.bias, extras.residual, relu}, kAlgorithms);
  }
  // The two forms of GELU differ by less than 5e-4, which is float16's own rounding error at 1.
  const bool gelu = extras.activation == Function::gelu || extras.activation == Function::gelu_tanh;
  if (gelu && extras.result == Storage::float16) {
    extras.activation = Function::gelu_tanh;
  } else if (!simple) {
    return {};
  }
  return by_cublaslt(s, operands, extras);
}

/// Lets `sums` write to the scratch memory, and runs the epilogue over that.
Kernel then_epilogue(const Kernel& sums, const Graph& graph, const Node& node, Storage storage) {
  const std::size_t bytes = round_up(element_count(node.shape) * bytes_of(storage), kAlignment);
  const auto run = [sums, bytes, epilogue = compile_epilogue(graph, node, storage)](const Launch& launch) {
    sums.run({launch.inputs, launch.scratch, launch.scratch + bytes, launch.queue});
    epilogue.run(launch);
  };
  return {run, bytes + sums.scratch_bytes};
}

void add_library_candidates(const Graph& graph, const Node& node, std::vector<Candidate>& candidates) {
  const Sliding s = sliding_of(graph, node);
  const Storage operands = graph.input(node, Product::x).storage;
  const bool residual = node.has(Product::residual);
  std::vector<Kernel> kernels;
  if (!node.has(Product::output_gate) &&
      (!residual || graph.input(node, Product::residual).storage == node.storage)) {
    kernels = by_library(s, operands,
                         {node.storage, node.has(Product::bias), residual, node.as<Product>()->activation});
  }
  const bool fused = !kernels.empty();
  if (!fused) {
    const Storage sums = s.pointwise() ? node.storage : operands;
    for (const Kernel& kernel : by_library(s, operands, {sums}))
      kernels.push_back(then_epilogue(kernel, graph, node, sums));
  }
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    candidates.push_back(
        {fmt::format("{} {}{}", s.pointwise() ? "cublaslt" : "cudnn", i, fused ? "" : " + epilogue"),
         kernels[i]});
  }
}

}  // namespace

std::vector<Candidate> product_candidates(const Graph& graph, const Node& node, bool all) {
  const Sliding s = sliding_of(graph, node);
  const bool tiny = multiply_adds(graph, node) <= kTiny;
  std::vector<Candidate> candidates;
  if (all || !tiny) add_library_candidates(graph, node, candidates);
  for (Candidate& tile : tile_products(graph, node)) candidates.push_back(std::move(tile));
  if (all || tiny || candidates.empty() || s.window.groups > 1)
    candidates.push_back(dot_product(graph, node));
  return candidates;
}

}  // namespace foveal::cuda
