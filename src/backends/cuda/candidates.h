#pragma once

#include <vector>

#include "backends/cuda/kernels/kernels.h"

/// The ways to compute a node that might be the fastest, or with `all` every way. There is at least one, and
/// a library's come first.
namespace foveal::cuda {

std::vector<Candidate> product_candidates(const Graph& graph, const Node& node, bool all);
std::vector<Candidate> attention_candidates(const Graph& graph, const Node& node, bool all);

/// For a Product or an Attention.
inline std::vector<Candidate> candidates_for(const Graph& graph, const Node& node, bool all) {
  return (node.as<op::Product>() != nullptr ? product_candidates : attention_candidates)(graph, node, all);
}

}  // namespace foveal::cuda
