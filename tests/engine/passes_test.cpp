// What the passes leave of a graph. That they keep its values is checked in tests/backends.

#include <algorithm>

#include "foveal/nn/resnet.h"
#include "foveal/nn/vision_transformer.h"
#include "graph/geometry.h"
#include "support/expect.h"
#include "support/run_graph.h"

namespace foveal::test {
namespace {

Graph optimized(const nn::Module& module, const Shape& shape, const Fusions& fusions = {}) {
  return optimize(trace({shape}, [&](const Values& x) { return Values{module(x[0])}; }), fusions);
}

/// The nodes of one kind that are computed on every run and have at least this many elements.
template <class Kind>
Index count(const Graph& graph, Index elements = 0) {
  return std::ranges::count_if(graph.nodes, [&](const Node& node) {
    return node.as<Kind>() != nullptr && !node.constant && element_count(node.shape) >= elements;
  });
}

constexpr Index kDepth = 3;
const nn::VitConfig kVit{.image_size = 32,
                         .patch_size = 8,
                         .dim = 24,
                         .depth = kDepth,
                         .heads = 2,
                         .head_dim = 12,
                         .mlp_dim = 48,
                         .classes = 5};

TEST(Passes, LeaveFiveKernelsInAnEncoderBlock) {
  const Graph graph = optimized(nn::VisionTransformer(kVit), {2, 3, 32, 32});
  EXPECT_EQ(count<op::Product>(graph), 4 * kDepth + 2);
  EXPECT_EQ(count<op::Attention>(graph), kDepth);
  EXPECT_EQ(count<op::Unary>(graph), 0);
  EXPECT_LE(count<op::Arithmetic>(graph), 1);  // The positions.
  EXPECT_LE(count<op::LayerNorm>(graph), 1);   // The last, on the class token.
}

TEST(Passes, RespectWhatABackEndDeclines) {
  EXPECT_EQ(count<op::LayerNorm>(optimized(nn::VisionTransformer(kVit), {2, 3, 32, 32}, {.norm = false})),
            2 * kDepth + 1);
}

TEST(Passes, ComputeOnlyTheClassTokenAfterTheLastKeys) {
  const Graph graph = optimized(nn::VisionTransformer(kVit), {2, 3, 32, 32});
  std::vector<Index> rows;
  for (const Node& node : graph.nodes) {
    if (!node.constant && multiply_adds(graph, node) > 0 && node.shape.size() == 3)
      rows.push_back(node.shape[1]);
  }
  EXPECT_THAT(std::vector(rows.end() - 5, rows.end()), ::testing::ElementsAre(17, 1, 1, 1, 1));
}

class GatedResNet : public ::testing::TestWithParam<nn::Gates> {};

TEST_P(GatedResNet, TouchesFeatureMapsOnlyInItsConvolutions) {
  const Graph graph = optimized(nn::ResNet({.gates = GetParam()}), {1, 3, 224, 224});
  constexpr Index kSmallestMap = 512 * 7 * 7;
  const bool gct = GetParam() == nn::Gates::gct;
  EXPECT_EQ(count<op::Permute>(graph), 1);
  EXPECT_EQ(count<op::Unary>(graph, kSmallestMap), 0);
  EXPECT_EQ(count<op::Arithmetic>(graph, kSmallestMap), gct ? 1 : 0);  // The gate on the pixels.
  const auto sums_over_maps = std::ranges::count_if(graph.nodes, [&](const Node& node) {
    return node.as<op::Sum>() != nullptr && element_count(graph.input(node, 0).shape) >= kSmallestMap;
  });
  EXPECT_EQ(sums_over_maps, gct ? 2 : 0);  // Over the pixels, and after the max-pool.
}

INSTANTIATE_TEST_SUITE_P(, GatedResNet, ::testing::Values(nn::Gates::none, nn::Gates::se, nn::Gates::gct));

}  // namespace
}  // namespace foveal::test
