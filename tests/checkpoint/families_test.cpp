#include <filesystem>
#include <fstream>

#include "checkpoint/checkpoint.h"
#include "checkpoint/families/family.h"
#include "checkpoint/fixtures.h"
#include "foveal/nn/vision_transformer.h"
#include "support/expect.h"
#include "support/stored_outputs.h"

namespace foveal {
namespace {

using test::fails_with;
using test::fixtures_with;
using test::is_close;
using test::made_up;
using test::open_fixture;

/// `source` is "picture", or a size such as "28x12".
Tensor pixels_for(const Checkpoint& checkpoint, const std::string& source) {
  if (source != "picture") return made_up("input", {2, 3, std::stoi(source), number_after(source, "x")});
  return test::picture_for(checkpoint);
}

/// `output` is "logits", "embedding" or "mean".
Tensor run(const nn::ImageModel& network, const std::string& output, const Tensor& pixels,
           int precision = 32) {
  const auto function = [&](Value x) {
    if (output == "logits") return network(x);
    return network.embed(x, output == "mean" ? nn::Pool::mean : nn::Pool::native);
  };
  return Program(function, {.precision = precision})(pixels);
}

class Family : public ::testing::TestWithParam<std::string> {};

TEST_P(Family, EqualsItsLibrary) {
  static const auto outputs = test::read_outputs("checkpoints/outputs.txt");
  const Checkpoint checkpoint = open_fixture(GetParam());
  int compared = 0;
  for (const auto& [key, expected] : outputs) {
    const std::filesystem::path parts = key;  // checkpoint/source/output
    if (*parts.begin() != GetParam()) continue;
    const Tensor pixels = pixels_for(checkpoint, parts.parent_path().filename());
    EXPECT_TRUE(is_close(run(*checkpoint.network, parts.filename(), pixels, 32), expected, 2e-5)) << key;
    EXPECT_TRUE(is_close(run(*checkpoint.network, parts.filename(), pixels, 16), expected, 4e-2)) << key;
    ++compared;
  }
  EXPECT_GE(compared, 3);
  EXPECT_EQ(checkpoint.network->classes() > 0, outputs.contains(GetParam() + "/picture/logits"));
  EXPECT_EQ(std::ssize(checkpoint.labels), checkpoint.network->classes());
}

class ResNetFamily : public Family {};

TEST_P(ResNetFamily, AddedGatesLeaveTheOutputUnchanged) {
  const Checkpoint plain = open_fixture(GetParam());
  const Tensor pixels = pixels_for(plain, "37x50");
  const Tensor expected = run(*plain.network, "embedding", pixels);
  for (const nn::Gates gates : {nn::Gates::se, nn::Gates::gct}) {
    Checkpoint gated = plain;
    add_gates(gated, gates);
    EXPECT_GT(gated.network->parameter_count(), plain.network->parameter_count());
    EXPECT_TRUE(is_close(run(*gated.network, "embedding", pixels), expected, 2e-6));
  }
}

std::string case_name(const ::testing::TestParamInfo<std::string>& instance) { return instance.param; }

INSTANTIATE_TEST_SUITE_P(, Family, ::testing::ValuesIn(fixtures_with("")), case_name);
INSTANTIATE_TEST_SUITE_P(, ResNetFamily, ::testing::ValuesIn(fixtures_with("resne")), case_name);

TEST(Families, RefuseWhatTheNetworkLacks) {
  Checkpoint siglip = open_fixture("siglip");
  const Checkpoint resnet = open_fixture("resnet");
  const auto class_token_of = [](const Checkpoint& checkpoint) {
    return [&] {
      Program([&](Value x) { return checkpoint.network->embed(x, nn::Pool::cls); }).prepare({1, 3, 16, 16});
    };
  };
  EXPECT_THAT(class_token_of(siglip), fails_with("no class token"));
  EXPECT_THAT(class_token_of(resnet), fails_with("no class token"));
  EXPECT_THAT([&] { add_gates(siglip, nn::Gates::se); }, fails_with("only be added to a ResNet"));
}

// These two follow tests/oracle/make_timm_registry.py.

std::string describe(const nn::VitConfig& vit) {
  const std::map<Function, std::string> activations = {
      {Function::gelu, "GELU"}, {Function::quick_gelu, "QuickGELU"}, {Function::silu, "SiLU"}};
  const std::map<nn::Readout, std::string> pools = {{nn::Readout::cls, "token"},
                                                    {nn::Readout::distilled, "token"},
                                                    {nn::Readout::mean, "avg"},
                                                    {nn::Readout::norm_of_mean, "norm_of_mean"}};
  return fmt::format("depth={} heads={} eps={:g} {} {} prefix={}", vit.depth, vit.heads, vit.block.norm_eps,
                     activations.at(vit.block.mlp.activation), pools.at(vit.embedding), vit.patches.prefix());
}

std::string describe(const nn::ResNetConfig& resnet) {
  return fmt::format("depths={} groups={} average_shortcut={:d}", to_string(resnet.depths), resnet.groups,
                     resnet.average_shortcut);
}

TEST(TimmNames, AreRefusedOrMeanWhatTheyDoInTimm) {
  const StoredTensors heads = {{"head.weight", {}}, {"fc.weight", {}}};
  std::ifstream registry(test::kCheckpoints / "timm_registry.txt");
  std::string name;
  std::string expected;
  int accepted = 0;
  for (Index side = 0; std::getline(registry >> name >> side >> std::ws, expected);) {
    const Adapter adapt_vit = find_timm_vit(name);
    const Adapter adapt = adapt_vit ? adapt_vit : find_timm_resnet(name);
    if (adapt == nullptr) continue;
    ++accepted;
    const Config config = Config::parse(fmt::format(
        R"({{"architecture": "{0}", "num_classes": 10, "pretrained_cfg": {{"input_size": [3, {1}, {1}]}}}})",
        name, side));
    const auto network = adapt(config, heads).network;
    const std::string settings = adapt_vit ? describe(dynamic_cast<nn::VisionTransformer&>(*network).config())
                                           : describe(dynamic_cast<nn::ResNet&>(*network).config());
    EXPECT_EQ(fmt::format("parameters={} {}", network->parameter_count(), settings), expected) << name;
  }
  EXPECT_EQ(accepted, 129);
}

}  // namespace
}  // namespace foveal
