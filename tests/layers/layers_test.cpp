#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "foveal/nn.h"
#include "support/expect.h"
#include "support/made_up_parameters.h"

namespace foveal::nn {
namespace {

using test::fails_with;
using test::is_close;
using test::made_up;
using test::make_up_parameters;
using ::testing::ElementsAre;

using Builder = std::function<std::unique_ptr<Module>()>;

struct Case {
  std::string name;
  Shape input;
  Builder build;
};

template <class Layer, class... Args>
Builder layer(Args&&... arguments) {
  return [... args = std::forward<Args>(arguments)] { return std::make_unique<Layer>(args...); };
}

const VitConfig kSmallVit{.image_size = 8,
                          .patch_size = 4,
                          .dim = 10,
                          .depth = 2,
                          .heads = 3,
                          .head_dim = 7,
                          .mlp_dim = 13,
                          .classes = 5,
                          .channels = 7};
const ResNetConfig kSmallResNet{.depths = {1, 1}, .widths = {12, 20}, .stem = {7}, .classes = 5};

VitConfig wide_vit(Index image_size, Index depth, Index classes) {
  return {image_size, 16, 1000, depth, 3, 2000, 2000, classes, 3, 0.3F, true, 1};
}

template <class Config, class Change>
Config changed(Config config, const Change& change) {
  change(config);
  return config;
}

/// The cases of tests/oracle/make_layers.py.
std::vector<Case> cases() {
  return {
      {"linear", {2, 3, 7}, layer<Linear>(7, 5)},
      {"linear_wide", {2, 1000}, layer<Linear>(1000, 33, false)},
      {"layer_norm", {2, 3, 7}, layer<LayerNorm>(7)},
      {"layer_norm_wide", {1, 1, 1000}, layer<LayerNorm>(1000)},
      {"conv", {2, 7, 6, 5}, layer<Conv2d>(7, 5, 3)},
      {"conv_strided_grouped", {2, 6, 9, 7}, layer<Conv2d>(6, 9, 3, ConvOptions{2, 1, 3}, false)},
      {"conv_depthwise_one_pixel", {2, 7, 1, 1}, layer<Conv2d>(7, 7, 5, ConvOptions{1, 2, 7})},
      {"batch_norm", {2, 7, 3, 2}, layer<BatchNorm2d>(7)},
      {"max_pool", {2, 7, 5, 6}, layer<MaxPool2d>(PoolOptions{3, 2, 1})},
      {"avg_pool", {2, 7, 5, 6}, layer<AvgPool2d>(PoolOptions{3, 2, 1, true})},
      {"global_pool", {2, 7, 5, 6}, layer<GlobalAvgPool2d>()},
      {"self_attention", {4, 3, 2}, layer<SelfAttention>(2, 4, 5)},
      {"self_attention_heads", {2, 3, 4}, layer<SelfAttention>(4, 4, 4, 2)},
      {"self_attention_widths", {2, 5, 7}, layer<SelfAttention>(7, 6, 15, 3)},
      {"self_attention_one_token", {2, 1, 7}, layer<SelfAttention>(7, 6, 4, 2)},
      {"multi_head", {2, 5, 7}, layer<MultiHeadAttention>(7, 3, 5, 0.5F)},
      {"multi_head_unprojected", {2, 5, 7}, layer<MultiHeadAttention>(7, 1, 7)},
      {"multi_head_wide", {2, 2, 1000}, layer<MultiHeadAttention>(1000, 1, 2000)},
      {"mlp", {2, 3, 7}, layer<Mlp>(7, 19)},
      {"block", {2, 5, 7}, layer<EncoderBlock>(7, 2, 3, 11)},
      {"block_shared_one_token", {3, 1, 7}, layer<EncoderBlock>(7, 2, 3, 11, 0.0F, true)},
      {"patches", {2, 7, 6, 9}, layer<PatchEmbedding>(Extent(6, 9), 3, 5, 7)},
      {"patches_with_remainder", {2, 3, 9, 9}, layer<PatchEmbedding>(9, 4, 5)},
      {"patches_after_stem",
       {2, 3, 9, 14},
       layer<PatchEmbedding>(Extent(9, 14), 4, 5, 3, 0.0F, 1.0F, PatchOptions{.stem = {4, 6, 6, 7}})},
      {"patches_after_short_stem",
       {2, 3, 12, 12},
       layer<PatchEmbedding>(12, 6, 5, 3, 0.0F, 1.0F, PatchOptions{.stem = {4, 7}})},
      {"vit", {3, 7, 8, 8}, layer<VisionTransformer>(kSmallVit)},
      {"vit_wide", {2, 3, 32, 32}, layer<VisionTransformer>(wide_vit(32, 1, 7))},
      {"se", {2, 35, 3, 2}, layer<SqueezeExcitation>(35)},
      {"se_narrow_one_pixel", {3, 7, 1, 1}, layer<SqueezeExcitation>(7, 16, true, 2.0F)},
      {"se_biased", {2, 7, 3, 5}, layer<SqueezeExcitation>(7, 2, true)},
      {"gct_l2", {2, 7, 3, 5}, layer<GatedChannelTransform>(7)},
      {"gct_l2_one_pixel", {2, 7, 1, 1}, layer<GatedChannelTransform>(7, 0.25F)},
      {"gct_l1", {2, 7, 3, 5}, layer<GatedChannelTransform>(7, 0.25F, "l1")},
      {"gct_l1_after_relu", {2, 7, 3, 5}, layer<GatedChannelTransform>(7, 1e-5F, "l1", true)},
      {"gct_resnet",
       {2, 3, 29, 22},
       layer<ResNet>(changed(kSmallResNet, [](auto& c) { c.gates = Gates::gct; }))},
  };
}

class Layer : public ::testing::TestWithParam<Case> {};

TEST_P(Layer, EqualsPyTorch) {
  static const auto expected = test::read_outputs("layers/outputs.txt");
  const auto module = GetParam().build();
  make_up_parameters(*module);
  EXPECT_TRUE(is_close((*module)(made_up("input", GetParam().input)), expected.at(GetParam().name), 1e-5));
}

INSTANTIATE_TEST_SUITE_P(, Layer, ::testing::ValuesIn(cases()),
                         [](const auto& instance) { return instance.param.name; });

std::vector<std::string> names_in(const Module& module) {
  std::vector<std::string> names;
  for (const auto& [name, parameter] : module.parameters()) names.push_back(name);
  return names;
}

TEST(Attention, RowsSumToOne) {
  // If every value is 1, each output is the sum of a row of attention weights.
  SelfAttention attention(7, 6, 4, 2);
  make_up_parameters(attention);
  StateDict state = attention.state_dict();
  state["v.weight"] = Tensor::filled({4, 7}, 0);
  state["v.bias"] = Tensor::filled({4}, 1);
  attention.load_state_dict(state);
  EXPECT_TRUE(is_close(attention(made_up("input", {3, 9, 7}, 3)), Tensor::filled({3, 9, 4}, 1), 1e-6));
}

TEST(Attention, PermutingTokensPermutesTheOutput) {
  const Program shuffle([](Value x) {
    return concat({x.slice(1, 3, 5), x.slice(1, 0, 1), x.slice(1, 2, 3), x.slice(1, 1, 2)}, 1);
  });
  const Tensor x = made_up("input", {2, 5, 6});
  for (const Builder& build : {layer<SelfAttention>(6, 4, 10, 2), layer<MultiHeadAttention>(6, 3, 5)}) {
    const auto attention = build();
    make_up_parameters(*attention);
    EXPECT_TRUE(is_close((*attention)(shuffle(x)), shuffle((*attention)(x)), 1e-5));
    EXPECT_FALSE(is_close((*attention)(shuffle(x)), (*attention)(x), 1e-2));
  }
}

TEST(Attention, OneFullWidthHeadIsProjectedOnlyOnRequest) {
  EXPECT_THAT(names_in(MultiHeadAttention(7, 1, 7)), ElementsAre("qkv.weight", "qkv.bias"));
  EXPECT_THAT(names_in(MultiHeadAttention(7, 1, 7, 0, {.qkv_bias = false, .always_project = true})),
              ElementsAre("qkv.weight", "proj.weight", "proj.bias"));
}

TEST(Vit, TheWideExampleHasItsParameterCount) {
  EXPECT_EQ(VisionTransformer(wide_vit(224, 3, 2)).parameter_count(), 85'043'002);
}

TEST(Vit, PredictIsTheSoftmaxOfTheLogits) {
  VisionTransformer vit(kSmallVit);
  make_up_parameters(vit);
  const Tensor x = made_up("input", {1, 7, 8, 8});
  Tensor expected = vit(x);
  float total = 0;
  for (float& value : expected.values()) total += value = std::exp(value);
  for (float& value : expected.values()) value /= total;
  EXPECT_TRUE(is_close(vit.predict(x), expected, 1e-6));
}

double root_mean_square(const Tensor& tensor) {
  double total = 0;
  for (const float value : tensor.values()) total += value * value;
  return std::sqrt(total / tensor.size());
}

TEST(NewLayers, FollowPyTorchsDistributionsAndTheSeed) {
  const auto build = [](std::uint64_t seed) {
    manual_seed(seed);
    return PatchEmbedding(40, 5, 400, 4, 0, 3).state_dict();
  };
  const StateDict state = build(1);
  const double uniform = 1 / std::sqrt(3.0 * 4 * 5 * 5);
  EXPECT_NEAR(root_mean_square(state.at("proj.weight")), uniform, 0.02 * uniform);
  EXPECT_NEAR(root_mean_square(state.at("proj.bias")), uniform, 0.1 * uniform);
  EXPECT_NEAR(root_mean_square(state.at("pos_embed")), 3, 0.1);
  EXPECT_TRUE(is_close(build(1).at("cls_token"), state.at("cls_token"), 0));
  EXPECT_FALSE(is_close(build(2).at("cls_token"), state.at("cls_token"), 0.1));
}

TEST(Gates, NewOnesCanBeExactlyTheIdentity) {
  const Tensor x = made_up("input", {2, 7, 3, 5});
  EXPECT_TRUE(is_close(GatedChannelTransform(7)(x), x, 0));
  EXPECT_TRUE(is_close(GatedChannelTransform(7, 1e-5F, "l1")(x), x, 0));
  EXPECT_TRUE(
      is_close(SqueezeExcitation(7, {.hidden = 3, .bias = true, .gain = 2, .zero_fc2 = true})(x), x, 0));
}

TEST(Gates, AddingThemSharesTheWeights) {
  const ResNet plain(kSmallResNet);
  const auto gated = plain.with_gates(Gates::gct)->with_gates(Gates::se);
  const auto list = gated->parameters();
  const std::map<std::string, Parameter> by_name(list.begin(), list.end());
  for (const auto& [name, parameter] : plain.parameters()) {
    EXPECT_EQ(by_name.at(name).version(), parameter.version()) << name;
  }
  // Three for each of the nine convolutions, and four for each of the two blocks.
  EXPECT_EQ(list.size(), plain.parameters().size() + 3 * 9 + 4 * 2);
  EXPECT_THAT([&] { gated->with_gates(Gates::gct); }, fails_with("already", "GCT"));
  EXPECT_THAT([&] { gated->with_gates(Gates::se); }, fails_with("already", "SE"));
}

TEST(Errors, ImpossibleSizesNameTheLayerAndTheArgument) {
  const auto vit = [](auto change) { return layer<VisionTransformer>(changed(kSmallVit, change)); };
  const auto resnet = [](auto change) { return layer<ResNet>(changed(kSmallResNet, change)); };
  const std::vector<std::pair<std::function<void()>, std::string>> errors = {
      {layer<Linear>(0, 3), "Linear: expected in to be at least 1, got 0"},
      {layer<Linear>(3, Index{1} << 40), "Linear: expected out to be at most"},
      {layer<LayerNorm>(3, -1.0F), "LayerNorm: expected eps to be finite and not negative, got -1"},
      {layer<Conv2d>(6, 8, 3, ConvOptions{.groups = 3}),
       "Conv2d: expected out to be a multiple of groups = 3, got 8"},
      {layer<Conv2d>(6, 8, 3, ConvOptions{.groups = 0}), "Conv2d: expected groups to be at least 1, got 0"},
      {layer<MaxPool2d>(PoolOptions{3, 1, 2}),
       "MaxPool2d: expected padding to be at most half of kernel = 3, got 2"},
      {layer<SelfAttention>(4, 4, 5, 2),
       "SelfAttention: expected value_dim to be a multiple of heads = 2, got 5"},
      {layer<MultiHeadAttention>(4, 2, 2, 1.0F), "MultiHeadAttention: expected dropout to be"},
      {layer<PatchEmbedding>(8, 4, 4, 3, 0.0F, 1.0F, PatchOptions{.stem = {4, 0}}),
       "expected each width of the stem to be at least 1, got 0"},
      {layer<PatchEmbedding>(8, 16, 4), "PatchEmbedding: expected image_size to be at least 16, got 8"},
      {layer<SqueezeExcitation>(8, 0), "SqueezeExcitation: expected reduction to be at least 1, got 0"},
      {layer<GatedChannelTransform>(8, 1e-5F, "l3"), R"(expected mode "l2" or "l1", got "l3")"},
      {vit([](auto& c) { c.depth = 1'000'000; }), "VisionTransformer: expected a depth of at most"},
      {vit([](auto& c) { c.patches.class_token = false; }),
       "VisionTransformer: the readout needs a class token"},
      {resnet([](auto& c) { c.widths = {8}; }), "ResNet: expected 2 widths, one per depth, got 1"},
      {resnet([](auto& c) { c.stem = {}; }), "ResNet: expected the number of stem widths to be at least 1"},
  };
  for (const auto& [build, message] : errors) EXPECT_THAT(build, fails_with(message));
}

TEST(Errors, WrongInputsNameTheLayerAndBothShapes) {
  const auto calling = [](const Module& module, const Shape& shape) {
    return [&module, shape] { module(Tensor::filled(shape, 0)); };
  };
  EXPECT_THAT(calling(Linear(7, 5), {2, 6}), fails_with("Linear", "[..., 7]", "[2, 6]"));
  EXPECT_THAT(calling(SelfAttention(2, 4, 5), {3, 2}),
              fails_with("SelfAttention", "[batch, tokens, 2]", "[3, 2]"));
  EXPECT_THAT(calling(SqueezeExcitation(7), {1, 4, 4, 7}),
              fails_with("SqueezeExcitation", "[batch, 7, height, width]", "[1, 4, 4, 7]"));
  EXPECT_THAT(calling(GatedChannelTransform(7), {1, 1, 4, 4}),
              fails_with("GatedChannelTransform", "[1, 1, 4, 4]"));
  EXPECT_THAT(calling(VisionTransformer(kSmallVit), {1, 3, 8, 8}),
              fails_with("patch_embed (PatchEmbedding)", "[batch, 7, height, width]", "[1, 3, 8, 8]"));
  EXPECT_THAT(calling(VisionTransformer(kSmallVit), {1, 7, 3, 8}), fails_with("at least 4x4", "3x8"));
  EXPECT_THAT(calling(ResNet(changed(kSmallResNet, [](auto& c) { c.classes = 0; })), {1, 3, 8, 8}),
              fails_with("ResNet", "no classifier"));
}

}  // namespace
}  // namespace foveal::nn
