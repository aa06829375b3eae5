#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/cuda/candidates.h"
#include "backends/cuda/cublaslt.h"
#include "backends/cuda/cudnn.h"
#include "backends/cuda/queue.h"
#include "core/arithmetic.h"
#include "core/check.h"
#include "core/memory.h"
#include "graph/geometry.h"

namespace foveal::cuda {
namespace {

/// Below this many multiply-adds, cuDNN cannot win back the time that it takes to compile its kernel.
constexpr Index kWorthCompiling = 1 << 29;

Matmul::Algorithm best_algorithm(const Matmul& matmul) {
  const std::vector<Matmul::Algorithm> algorithms = cublaslt_algorithms(matmul, 1);
  check(!algorithms.empty(), "attention: cuBLASLt cannot multiply {}x{} by {}x{}", matmul.rows, matmul.depth,
        matmul.depth, matmul.columns);
  return algorithms[0];
}

/// For each head, two cuBLASLt products around a softmax. It takes any sizes and storage.
Kernel by_heads(const AttentionSizes& s, Storage operands, Storage result) {
  const Index scores = s.batch * s.queries * s.keys;
  check(scores <= std::numeric_limits<int>::max(), "attention: {} scores are too many for the CUDA back end",
        scores);
  Index alignment = std::gcd(s.key_width, s.value_width);
  for (const Index first : s.first_column) alignment = std::gcd(alignment, first);

  const Matmul::Strides square{s.keys, s.queries * s.keys};
  const Matmul::Algorithm score = best_algorithm({.rows = s.queries,
                                                  .columns = s.keys,
                                                  .depth = s.key_width,
                                                  .a = {s.stride[0], s.queries * s.stride[0]},
                                                  .b = {s.stride[1], s.keys * s.stride[1]},
                                                  .out = square,
                                                  .batch = s.batch,
                                                  .operands = operands,
                                                  .result = Storage::float32,
                                                  .alignment = alignment,
                                                  .scale = 1 / std::sqrt(static_cast<float>(s.key_width))});
  const Matmul::Algorithm mix =
      best_algorithm({.rows = s.queries,
                      .columns = s.value_width,
                      .depth = s.keys,
                      .a = square,
                      .b = {s.stride[2], s.keys * s.stride[2]},
                      .out = {s.heads * s.value_width, s.queries * s.heads * s.value_width},
                      .b_transposed = false,
                      .batch = s.batch,
                      .operands = operands,
                      .result = result,
                      .alignment = alignment});

  const std::size_t square_bytes = round_up(scores * sizeof(float), kAlignment);
  const auto run = [=](const Launch& launch) {
    const Array raw{launch.scratch};
    const Array weights{launch.scratch + square_bytes, operands};
    std::byte* workspace = launch.scratch + 2 * square_bytes;
    for (Index head = 0; head < s.heads; ++head) {
      const auto part = [&](int slot, Index width) {
        return launch.inputs[slot] + (s.first_column[slot] + head * width) * bytes_of(operands);
      };
      std::byte* out = launch.output + head * s.value_width * bytes_of(result);
      score.run({part(0, s.key_width), part(1, s.key_width), raw.data, workspace}, stream_of(launch));
      run_softmax(launch, raw, weights, s.batch * s.queries, s.keys);
      mix.run({weights.data, part(2, s.value_width), out, workspace}, stream_of(launch));
    }
  };
  return {run, 2 * square_bytes + std::max(score.workspace_bytes, mix.workspace_bytes)};
}

}  // namespace

std::vector<Candidate> attention_candidates(const Graph& graph, const Node& node, bool all) {
  const AttentionSizes s = attention_sizes_of(graph, node);
  const std::optional<Kernel> flash = flash_attention(graph, node);
  if (!flash) return {{"by heads", by_heads(s, graph.input(node, 0).storage, node.storage)}};

  std::vector<Candidate> candidates;
  if (node.storage == Storage::float16 && (all || multiply_adds(graph, node) >= kWorthCompiling)) {
    for (const Kernel& kernel : cudnn_attention(s)) candidates.push_back({"cudnn", kernel});
  }
  candidates.push_back({"flash", *flash});
  return candidates;
}

}  // namespace foveal::cuda
