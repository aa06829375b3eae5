#include "foveal/explain.h"

#include <cmath>
#include <limits>

#include "checkpoint/checkpoint.h"
#include "checkpoint/preprocessing.h"
#include "image/canvas.h"
#include "image/encode.h"
#include "support/expect.h"
#include "support/stored_outputs.h"
#include "support/temp_folder.h"
#include "tasks/explain/components.h"
#include "tasks/explain/heat.h"

namespace foveal {
namespace {

namespace fs = std::filesystem;
using test::fails_with;
using test::is_close;
using testing::Each;

const fs::path checkpoints = FOVEAL_FIXTURES "/checkpoints";
const fs::path picture = checkpoints / "picture.png";

Model tiny(const std::string& name, int precision = 32, const LoadOptions& changes = {}) {
  return load(checkpoints / name, {.precision = precision}, changes);
}

std::map<std::string, Tensor> tensors_of(const Explanation& found) {
  std::map<std::string, Tensor> tensors{{"map", found.map},
                                        {"heads", found.heads},
                                        {"attention", found.attention},
                                        {"patches", found.patches},
                                        {"components", found.components}};
  for (std::size_t i = 0; i < found.gates.size(); ++i)
    tensors["gate" + std::to_string(i)] = found.gates[i].values;
  std::erase_if(tensors, [](const auto& entry) { return entry.second.size() == 0; });
  return tensors;
}

TEST(Explain, EqualsPyTorch) {
  std::map<std::string, std::map<std::string, Tensor>> stored;
  for (const auto& [key, tensor] : test::read_outputs("explain/outputs.txt"))
    stored[fs::path(key).parent_path()][fs::path(key).filename()] = tensor;
  ASSERT_EQ(stored.size(), 8);
  for (const auto& [name, expected] : stored) {
    for (const int precision : {32, 16, 8}) {
      const Model model = tiny(name, precision);
      const auto target = model.labels().empty() ? std::nullopt : std::optional<Index>(1);
      auto found = tensors_of(Explainer(model)(picture, {.target = target, .attention = true}));
      EXPECT_EQ(found.size(), expected.size()) << name;
      for (const auto& [field, tensor] : expected)
        EXPECT_TRUE(is_close(found[field], tensor, 3e-4)) << name << ' ' << field << ' ' << precision;
    }
  }
}

TEST(Explain, CoversEveryFamily) {
  for (const auto& entry : fs::directory_iterator(checkpoints)) {
    if (!entry.is_directory()) continue;
    SCOPED_TRACE(entry.path());
    const Model model = load(entry.path());
    const Explanation found = Explainer(model)(picture);
    EXPECT_EQ(std::ranges::max(found.map.values()), 1);
    EXPECT_EQ(std::ranges::min(found.map.values()), 0);
    EXPECT_EQ(found.attention.size(), 0);
    if (model.labels().empty()) continue;
    const Prediction best = model.predict({picture}, 1)[0][0];
    EXPECT_EQ(found.target.value_or(Prediction{-1}).index, best.index);
    EXPECT_EQ(found.predictions[0].score, best.score);
  }
}

TEST(Explain, ShowsNewGatesAsTheIdentity) {
  for (const nn::Gates gates : {nn::Gates::se, nn::Gates::gct}) {
    const Explanation found = Explainer(tiny("resnet", 32, {.add_gates = gates}))(picture);
    ASSERT_FALSE(found.gates.empty());
    EXPECT_EQ(found.gates[0].layer, gates == nn::Gates::se ? "stages.0.0.se" : "stem.0.gate");
    for (const GateValues& gate : found.gates)
      EXPECT_TRUE(is_close(gate.values, Tensor::filled(gate.values.shape(), 1), 1e-6));
  }
}

TEST(Explain, LeavesOutPixelsBeyondTheLastPatch) {
  const Explanation found = Explainer(tiny("vit", 32, {.image_size = Size{10, 23}}))(picture);
  EXPECT_EQ(found.map.shape(), (Shape{2, 5}));
  EXPECT_DOUBLE_EQ(found.region.height, 8.0 / 10);
  EXPECT_DOUBLE_EQ(found.region.width, 20.0 / 23);
}

TEST(Explain, RefusesWhatDoesNotApply) {
  const Explainer classifier(tiny("vit"));
  EXPECT_THAT([&] { classifier(picture, {.target = 12}); }, fails_with("no class 12", "0 to 11"));
  EXPECT_THAT([&] { classifier(picture, {.target = -1}); }, fails_with("no class -1"));
  EXPECT_THAT([&] { classifier("absent.jpg"); }, fails_with("absent.jpg"));
  EXPECT_THAT([&] { Explainer(tiny("clip"))(picture, {.target = 0}); }, fails_with("no classifier"));
}

TEST(Explain, CopesWithADeadOrDamagedHead) {
  const auto with_head = [](float weight) {
    const Model model = tiny("vit", 16);
    model.checkpoint().network->assign_head(Tensor::filled({12, 12}, weight), Tensor::filled({12}, 0));
    return Explainer(model)(picture).map;
  };
  EXPECT_TRUE(is_close(with_head(0), Tensor::filled({4, 4}, 0), 0));
  EXPECT_THAT([&] { with_head(std::numeric_limits<float>::quiet_NaN()); }, fails_with("picture.png", "NaN"));
}

TEST(PrincipalComponents, AreZeroBeyondTheRank) {
  const Tensor line({3, 2}, {0, 0, 3, 4, 12, 16});
  EXPECT_TRUE(is_close(principal_components(line, 3),
                       Tensor({3, 3}, {-25.F / 3, 0, 0, -10.F / 3, 0, 0, 35.F / 3, 0, 0}), 1e-6));
  EXPECT_TRUE(is_close(principal_components(Tensor({1, 2}, {5, 6}), 3), Tensor::filled({1, 3}, 0), 0));
}

TEST(Heat, FillsInAFewLongTokensFromTheirNeighbours) {
  const Tensor map({2, 4}, {0, 1, 2, 90, 0, 1, 3, 4});
  const auto with_norms = [&](const std::vector<float>& norms) {
    return heat_of(map, Tensor({2, 4}, norms));
  };
  EXPECT_TRUE(is_close(with_norms({1, 1, 1, 9, 1, 1, 1, 1}),
                       scaled_to_one(Tensor({2, 4}, {0, 1, 2, 3, 0, 1, 3, 4})), 1e-6));
  EXPECT_TRUE(is_close(with_norms({1, 1, 1, 2, 1, 1, 1, 1}), scaled_to_one(map), 0));
  EXPECT_TRUE(is_close(with_norms({1, 1, 1, 9, 1, 1, 9, 9}), scaled_to_one(map), 0));
}

/// Its feature map is its input, so it lights up whatever is bright.
class Brightness : public nn::ImageModel {
 public:
  explicit Brightness(Index classes)
      : ImageModel("Brightness"), classes_(classes), pool_(add<nn::GlobalAvgPool2d>("pool")) {}

  Index channels() const override { return 1; }
  Index classes() const override { return classes_; }
  Value embed(Value pixels, nn::Pool) const override { return pool_(pixels.relu()); }

 private:
  Value forward(Value pixels) const override {
    return embed(pixels, nn::Pool::native).broadcast_to({1, classes_});
  }

  Index classes_;
  const nn::GlobalAvgPool2d& pool_;
};

Model brightness(const std::vector<std::string>& labels, FitMode fit = FitMode::crop) {
  const Preprocessing preprocessing{.size = {40, 40}, .mean = {0.5F}, .deviation = {1}, .crop_fraction = 0.8};
  return {"brightness",
          {.network = std::make_shared<Brightness>(std::ssize(labels)),
           .preprocessing = with_fit(preprocessing, fit),
           .labels = labels},
          {}};
}

/// 320×640 and dark, with a white square whose centre is at row 100 and column 260.
Image square_photo() {
  Canvas canvas({320, 640}, 1);
  for (Index y = 0; y < 320; ++y) std::fill_n(canvas.row(y), 640, 100);
  for (Index y = 80; y < 120; ++y) std::fill_n(canvas.row(y) + 240, 40, 255);
  return canvas.image();
}

std::string with_orientation(std::string jpeg, char orientation) {
  using namespace std::string_literals;
  return jpeg.insert(2,
                     "\xFF\xE1\0\x22"
                     "Exif\0\0MM\0\x2A\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
                         orientation + std::string(6, 0));
}

/// Where the glow is redder than the photo's grey, wherever the square itself is.
std::pair<double, double> centre_of_glow(Explanation explanation) {
  explanation.photo = Canvas(explanation.photo.size(), 3).image();
  const Image painted = explanation.picture();
  double rows = 0;
  double columns = 0;
  double count = 0;
  for (Index y = 0; y < painted.size().height; ++y) {
    for (Index x = 0; x < painted.size().width; ++x) {
      if (painted.row(y)[3 * x] < 100) continue;
      rows += static_cast<double>(y) + 0.5;
      columns += static_cast<double>(x) + 0.5;
      ++count;
    }
  }
  return {rows / count, columns / count};
}

TEST(ExplanationPicture, GlowsInTheRightPlace) {
  const test::TempFolder folder;
  const std::map<char, std::pair<double, double>> centres{{1, {100, 260}}, {2, {100, 380}}, {3, {220, 380}},
                                                          {4, {220, 260}}, {5, {260, 100}}, {6, {260, 220}},
                                                          {7, {380, 220}}, {8, {380, 100}}};
  for (const FitMode fit : {FitMode::crop, FitMode::squash, FitMode::pad}) {
    const Explainer explainer(brightness({"bright"}, fit));
    for (const auto& [orientation, expected] : centres) {
      SCOPED_TRACE(testing::Message()
                   << "fit " << static_cast<int>(fit) << ", orientation " << int{orientation});
      const auto [row, column] = centre_of_glow(
          explainer(folder.write("photo.jpg", with_orientation(encode_jpeg(square_photo()), orientation))));
      // A cell is up to 16 pixels wide.
      EXPECT_NEAR(row, expected.first, 5);
      EXPECT_NEAR(column, expected.second, 5);
    }
  }
}

TEST(ExplanationPicture, GreysOnlyWhatWasCroppedAway) {
  const auto corner = [](FitMode fit) {
    const Image painted = Explainer(brightness({"bright"}, fit))(square_photo()).picture();
    return std::vector<int>(painted.row(0).begin(), painted.row(0).begin() + 3);
  };
  EXPECT_THAT(corner(FitMode::crop), Each(testing::AllOf(testing::Ge(29), testing::Le(30))));
  EXPECT_GT(corner(FitMode::pad)[2], corner(FitMode::pad)[0] + 20);
}

TEST(FindClass, TakesIndicesLabelsSynonymsAndWords) {
  const Model model = brightness({"tabby, tabby cat", "tiger cat", "tiger, Panthera tigris", "crane", "crane",
                                  "Rose", "rose", "0", "2024"});
  for (const auto& [name, index] : std::map<std::string, Index>{{"1", 1},
                                                                {"#0", 0},
                                                                {"#7", 7},
                                                                {"2024", 8},
                                                                {"tabby", 0},
                                                                {"Tabby_Cat", 0},
                                                                {"tabby, tabby cat", 0},
                                                                {"tiger", 2},
                                                                {"panthera", 2},
                                                                {"Rose", 5},
                                                                {"rose", 6}}) {
    EXPECT_EQ(find_class(model, name), index) << name;
  }
  EXPECT_THAT([&] { find_class(model, "cat"); },
              fails_with("2 classes", "#0 (tabby, tabby cat); #1 (tiger cat)"));
  EXPECT_THAT([&] { find_class(model, "crane"); }, fails_with("#3 (crane); #4 (crane)"));
  EXPECT_THAT([&] { find_class(model, "0"); }, fails_with("#7 (0); #0 (tabby"));
  for (const char* name : {"tab", "9", "-1", "#9", "", " "})
    EXPECT_THAT([&] { find_class(model, name); }, fails_with("no class", "0 to 8")) << name;
}

TEST(WriteExplanations, NumbersImagesInMemory) {
  const test::TempFolder folder;
  const Explainer explainer(brightness({"bright"}));
  EXPECT_EQ(write_explanations(explainer, {square_photo(), square_photo()}, folder.path()),
            folder.path() / "index.html");
  for (const char* name : {"image.explained.jpg", "image-2.explained.jpg"})
    EXPECT_EQ(read_image(folder.path() / name).size(), (Size{320, 640}));
  EXPECT_THAT([&] { write_explanations(explainer, {"absent.jpg"}, folder.path() / "none"); },
              fails_with("no image", "absent.jpg"));
}

}  // namespace
}  // namespace foveal
