#include "checkpoint/save.h"

#include <fstream>
#include <map>
#include <sstream>

#include "checkpoint/fixtures.h"
#include "checkpoint/own_format.h"
#include "checkpoint/preprocessing.h"
#include "checkpoint/tensor_file.h"
#include "support/expect.h"
#include "support/stored_outputs.h"
#include "support/temp_folder.h"

namespace foveal {
namespace {

namespace fs = std::filesystem;
using test::fails_with;
using test::is_close;
using test::kAwkwardLabels;
using test::made_up;
using test::open_fixture;
using test::open_folder;
using test::picture_for;
using test::TempFolder;
using ::testing::StartsWith;

const fs::path kSaved = FOVEAL_FIXTURES "/saved";

std::map<std::string, std::string> files_in(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::directory_iterator(folder)) {
    std::ostringstream bytes;
    bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    files[entry.path().filename()] = bytes.str();
  }
  return files;
}

Tensor output_of(const Checkpoint& model, const Tensor& pixels) {
  const nn::ImageModel& network = *model.network;
  const auto run = [&](Value x) {
    return network.classes() > 0 ? network(x) : network.embed(x, nn::Pool::native);
  };
  return Program(run, {.precision = 32})(pixels);
}

/// Saves and reopens, expecting the same labels and the same results for a picture.
Checkpoint round_trip(const Checkpoint& model, double tolerance = 0) {
  const TempFolder folder;
  save_checkpoint(model, folder.path());
  Checkpoint reopened = open_folder(folder.path());
  EXPECT_EQ(reopened.labels, model.labels);
  EXPECT_EQ(reopened.sigmoid_scores, model.sigmoid_scores);
  EXPECT_TRUE(
      is_close(output_of(reopened, picture_for(reopened)), output_of(model, picture_for(model)), tolerance));
  return reopened;
}

void expect_same_backbone(const Checkpoint& model, const Checkpoint& source) {
  const nn::StateDict expected = source.network->state_dict();
  for (const auto& [name, values] : model.network->state_dict()) {
    if (role_of(*model.network, name).head) continue;
    EXPECT_TRUE(is_close(values, expected.at(name), 0)) << name;
  }
}

std::string library_of(const Checkpoint& model) { return model.family.substr(0, model.family.find(' ')); }

class Saving : public ::testing::TestWithParam<std::string> {
 protected:
  Checkpoint source_ = open_fixture(GetParam());
  Checkpoint model_ = with_new_head(source_, kAwkwardLabels, false, {0.1F, 0.2F});
};

TEST_P(Saving, KeepsAModelAsItIs) { round_trip(source_, 1e-6); }

TEST_P(Saving, ANewHeadStaysInItsLibrary) {
  expect_same_backbone(model_, source_);
  EXPECT_EQ(library_of(round_trip(model_, 1e-6)), library_of(source_));
}

TEST_P(Saving, KeepsEachFitAndSize) {
  const Preprocessing original = model_.preprocessing;
  for (const FitMode mode : {FitMode::crop, FitMode::squash, FitMode::pad}) {
    model_.sigmoid_scores = mode == FitMode::squash;
    model_.preprocessing = with_fit(with_size(original, {24, 24}), mode);
    const bool lacking = mode == FitMode::pad && library_of(source_) == "transformers";
    EXPECT_EQ(library_of(round_trip(model_, 1e-5)), lacking ? "foveal" : library_of(source_));
    model_.preprocessing = with_fit(with_size(original, {28, 12}), mode);
    round_trip(model_, 1e-5);
  }
}

TEST_P(Saving, OwnFormatKeepsEveryBit) {
  model_.origin.reset();
  const Checkpoint reopened = round_trip(model_);
  EXPECT_THAT(reopened.family, StartsWith("foveal "));
  EXPECT_EQ(reopened.preprocessing, model_.preprocessing);
  EXPECT_EQ(write_own_config(reopened), write_own_config(model_));
  expect_same_backbone(reopened, source_);
}

TEST_P(Saving, AnAssignedHeadIsLinearInTheFeatures) {
  const Tensor pixels = made_up("input", {2, 3, 16, 16});
  const Tensor features =
      Program([&](Value x) { return model_.network->features(x); }, {.precision = 32})(pixels);
  const Index width = features.shape()[1];
  const Tensor weight = made_up("weight", {12, width});
  const Tensor bias = made_up("bias", {12});
  Tensor expected = Tensor::uninitialized({2, 12});
  for (Index i = 0; i < expected.size(); ++i) {
    double sum = bias.data()[i % 12];
    for (Index j = 0; j < width; ++j)
      sum += features.data()[i / 12 * width + j] * weight.data()[i % 12 * width + j];
    expected.data()[i] = static_cast<float>(sum);
  }
  model_.network->assign_head(weight, bias);
  EXPECT_TRUE(is_close((*model_.network)(pixels), expected, 1e-5));
  EXPECT_THAT([&] { model_.network->assign_head(bias, bias); }, fails_with("expected a head's weight"));
}

class SavingResNet : public Saving {};

TEST_P(SavingResNet, KeepsAddedGates) {
  for (const nn::Gates gates : {nn::Gates::se, nn::Gates::gct}) {
    Checkpoint gated = model_;
    test::add_trained_gates(gated, gates);
    const bool in_timm = gates == nn::Gates::se && GetParam().starts_with("timm_resne");
    EXPECT_EQ(library_of(round_trip(gated, 1e-6)), in_timm ? "timm" : "foveal");
  }
}

INSTANTIATE_TEST_SUITE_P(, Saving, ::testing::ValuesIn(test::fixtures_with("")));
INSTANTIATE_TEST_SUITE_P(, SavingResNet, ::testing::ValuesIn(test::fixtures_with("resne")));

TEST(Save, KeepsAModelFromAConfigFile) {
  for (const char* json : {R"({"model": "vit", "image_size": [8, 12], "patch_size": 4, "dim": 6, "depth": 2,
                               "heads": 1, "head_dim": 6, "mlp_dim": 5, "classes": 1, "channels": 1,
                               "shared_norm": true, "drop_path": 0.1})",
                           R"({"model": "resnet", "depths": [1], "widths": [8], "stem": 4, "gates": "gct",
                               "classes": 3, "image_size": 20})"}) {
    round_trip(from_config(TempFolder().write("net.json", json)));
  }
}

TEST(Save, ReplacesTheModelThatItReadsFrom) {
  const TempFolder fresh;
  const TempFolder used;
  fs::copy(test::kCheckpoints / "vit", used.path());
  Checkpoint model = open_folder(used.path());
  model.preprocessing = with_fit(model.preprocessing, FitMode::pad);
  save_checkpoint(model, used.path());
  save_checkpoint(model, fresh.path());
  EXPECT_EQ(files_in(used.path()), files_in(fresh.path()));
}

TEST(Save, ChangesNothingWhenItFails) {
  const TempFolder folder;
  save_checkpoint(open_fixture("vit"), folder.path());
  const auto before = files_in(folder.path());
  Checkpoint model = open_fixture("resnet");
  EXPECT_THAT([&] { save_checkpoint(model, folder.path() / "absent"); },
              fails_with("could not create", "absent"));
  model.network->parameters().back().second.assign([]() -> Tensor { throw Error("the disk is gone"); });
  EXPECT_THAT([&] { save_checkpoint(model, folder.path()); }, fails_with("the disk is gone"));
  EXPECT_EQ(files_in(folder.path()), before);
}

TEST(NewHead, LeavesItsSourceAlone) {
  const Checkpoint source = open_fixture("dinov2");
  const Tensor pixels = picture_for(source);
  const Tensor expected = output_of(source, pixels);
  const Checkpoint same = with_drop_rates(source, {.drop_path = 0.25F});
  EXPECT_EQ(std::get<nn::VitConfig>(config_of(*same.network)).block.drop_path, 0.25F);
  EXPECT_TRUE(is_close(output_of(same, pixels), expected, 0));

  const Checkpoint fresh = with_new_head(source, source.labels, false);
  EXPECT_FALSE(is_close(output_of(fresh, pixels), expected, 0.1));
  for (auto& [name, parameter] : fresh.network->parameters())
    parameter.assign(Tensor::filled(parameter.shape(), 0));
  EXPECT_TRUE(is_close(output_of(source, pixels), expected, 0));
}

TEST(NewHead, RefusesLabelsThatCannotBeSaved) {
  const Checkpoint source = open_fixture("vit");
  EXPECT_THAT([&] { with_new_head(source, {"tea", "caf\xE9"}, false); },
              fails_with("caf", "not valid UTF-8"));
  EXPECT_THAT([&] { with_new_head(source, {}, false); }, fails_with("at least one label"));
}

TEST(Roles, FollowTheOrderOfTheBlocks) {
  const auto expect = [](const Checkpoint& model, const std::map<std::string, std::string>& roles) {
    for (const auto& [name, expected] : roles) {
      EXPECT_TRUE(model.network->state_dict().contains(name)) << name;
      const auto [depth, head, gate] = role_of(*model.network, name);
      EXPECT_EQ(std::to_string(depth) + (head ? " head" : "") + (gate ? " gate" : ""), expected) << name;
    }
  };
  expect(open_fixture("deit_teacher"), {{"dist_token", "0"},
                                        {"pos_embed", "0"},
                                        {"blocks.1.mlp.fc1.bias", "2"},
                                        {"norm.weight", "3"},
                                        {"head_dist.bias", "3 head"}});
  Checkpoint resnet = open_fixture("resnet");
  add_gates(resnet, nn::Gates::se);
  add_gates(resnet, nn::Gates::gct);
  expect(resnet, {{"stem.0.gate.beta", "0 gate"},
                  {"stages.1.1.branch.0.conv.weight", "3"},
                  {"stages.2.0.se.fc1.weight", "4 gate"},
                  {"head.weight", "5 head"}});
}

/// These folders were written once. They must keep opening as they are.
TEST(OwnFormat, OpensWhatEarlierReleasesSaved) {
  const auto outputs = test::read_outputs("saved/outputs.txt");
  ASSERT_GE(outputs.size(), 5);
  for (const auto& [folder, expected] : outputs) {
    const Checkpoint model = open_folder(kSaved / folder);
    EXPECT_TRUE(is_close(output_of(model, picture_for(model)), expected, 2e-5)) << folder;
  }
}

/// A change to what is written needs a new version, and folders of that version.
TEST(OwnFormat, WritesWhatTheFoldersOfItsVersionHold) {
  const std::string config = write_own_config(open_folder(kSaved / "1/resnet"));
  const fs::path version = kSaved / std::to_string(Config::parse(config).get<Index>("foveal_format"));
  ASSERT_FALSE(fs::is_empty(version));
  for (const fs::path& stored : fs::directory_iterator(version)) {
    const TempFolder folder;
    save_checkpoint(open_folder(stored), folder.path());
    EXPECT_TRUE(files_in(folder.path()) == files_in(stored)) << stored;
  }
}

TEST(OwnFormat, NamesWhatItCannotRead) {
  for (const auto& [from, to, cause] : std::vector<std::array<std::string, 3>>{
           {R"("foveal_format": 1)", R"("foveal_format": 3, "future": 0)", "newer Foveal"},
           {R"("gates")", R"("gate")", R"("network.gate" is not a supported key)"},
           {R"("gct")", R"("eca")", R"("added_gates" cannot hold "eca")"},
           {R"("labels": [)", R"("labels": ["one more", )", "one per class"},
           {R"("mean": [)", R"("mean": [0, )", "4 means but 3 deviations"}}) {
    const TempFolder folder;
    std::string config = files_in(kSaved / "1/resnet").at("config.json");
    folder.write("config.json", config.replace(config.find(from), from.size(), to));
    EXPECT_THAT([&] { open_folder(folder.path()); }, fails_with("config.json: ", cause));
  }
}

TEST(TensorFile, KeepsTensorsAndMetadata) {
  const TempFolder folder;
  const TensorFile contents{
      .tensors = {{"/counters", Tensor({}, {3})}, {"вес/1", made_up("a", {3, 5})}, {"none", Tensor()}},
      .metadata = {{"options", "{\"a\":\n\"猫\"}"}}};
  save_tensors(folder.path() / "a", contents);
  const TensorFile loaded = load_tensors(folder.path() / "a");
  EXPECT_EQ(loaded.metadata, contents.metadata);
  ASSERT_EQ(loaded.tensors.size(), 3);
  for (const auto& [name, tensor] : loaded.tensors)
    EXPECT_TRUE(is_close(tensor, contents.tensors.at(name), 0));
  save_tensors(folder.path() / "b", loaded);
  const auto files = files_in(folder.path());
  EXPECT_EQ(files.at("a"), files.at("b"));
}

}  // namespace
}  // namespace foveal
