#include "train/batches.h"

#include <fmt/core.h>

#include <numeric>
#include <set>

#include "image/canvas.h"
#include "support/expect.h"
#include "support/temp_folder.h"

namespace foveal::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;

const Preprocessing colour{.size = {12, 12},
                           .mean = {0.5, 0.4, 0.3},
                           .deviation = {0.2, 0.3, 0.4},
                           .fit = Fit::short_edge,
                           .crop_fraction = 0.875,
                           .filter = Filter::bicubic};
/// Leaves the samples as they are.
const Preprocessing raw{.size = {8, 8}, .mean = {0}, .deviation = {1}, .rescale = 1};
const Augmentation everything{.crop_scale = 0.3, .jitter = 0.4, .shift = 1, .flip = true};

std::vector<float> values_of(const Tensor& tensor) {
  return {tensor.values().begin(), tensor.values().end()};
}

template <class Paint>
Image painted(Size size, const Paint& paint) {
  Canvas canvas(size, 1);
  for (Index y = 0; y < size.height; ++y) {
    for (Index x = 0; x < size.width; ++x) canvas.row(y)[x] = paint(y, x);
  }
  return canvas.image();
}

/// Plain pictures, whose sample is 100 times their class.
Dataset plain(const std::vector<Index>& labels) {
  LabelledSet set{.classes = {"a", "b"}};
  for (const Index label : labels) {
    set.examples.push_back(
        {.labels = {label}, .image = painted({8, 8}, [&](Index, Index) { return 100 * label; })});
  }
  return {set, raw, {.validation_fraction = 0}};
}

class Photos : public ::testing::Test, public TempFolder {
 protected:
  /// Noise, in sizes that range from smaller than the model's to several times larger.
  void add(const std::string& folder, int count) {
    for (int i = 0; i < count; ++i) {
      const Size size{1 + random_.below(60), 1 + random_.below(60)};
      std::string file = fmt::format("P6 {} {} 255\n", size.width, size.height);
      for (Index left = 3 * size.height * size.width; left > 0; --left) file += static_cast<char>(random_());
      write(fmt::format("{}/{}.ppm", folder, i), file);
    }
  }

 private:
  Random random_{1};
};

TEST_F(Photos, ClassesMatchByNameAndTestImagesAreNeverRead) {
  for (const char* folder : {"train/10", "train/2", "train/big cat", "val/Big_Cat", "val/10", "val/yeti"})
    add(folder, 3);
  write("train/2/empty.jpg");
  write("train/ghost/empty.jpg");
  write("test/other/empty.jpg");
  const Dataset dataset(path(), colour);
  EXPECT_THAT(dataset.classes(), ElementsAre("2", "10", "big cat"));
  EXPECT_THAT(dataset.skipped(), ElementsAre(HasSubstr("2/empty.jpg: "), HasSubstr("ghost/empty.jpg: ")));
  EXPECT_THAT(dataset.warnings(),
              ElementsAre(HasSubstr("\"ghost\""), HasSubstr("\"other\""), HasSubstr("\"yeti\"")));
  EXPECT_FALSE(dataset.held_out());
  EXPECT_EQ(dataset.training().size(), 9);
  std::vector<Index> labels;
  for (const Index image : dataset.validation()) labels.push_back(dataset.examples()[image].labels.at(0));
  EXPECT_THAT(labels, ElementsAre(1, 1, 1, 2, 2, 2));
}

TEST_F(Photos, TooLittleToTrainOnIsRefused) {
  const auto open = [&] { Dataset(path(), colour); };
  add("test/a", 1);
  EXPECT_THAT(open, fails_with("no training images"));
  write("train/a/empty.jpg");
  EXPECT_THAT(open, fails_with("none of the training images", "empty.jpg"));
  add("train/a", 1);
  EXPECT_THAT(open, fails_with("\"a\"", "at least two"));
  add("train/b", 1);
  EXPECT_TRUE(Dataset(path(), colour).validation().empty());
}

TEST_F(Photos, PlainPixelsAreThoseThatPredictUses) {
  add("a", 6);
  add("b", 6);
  for (const Fit fit : {Fit::short_edge, Fit::squash, Fit::contain}) {
    Preprocessing preprocessing = colour;
    preprocessing.fit = fit;
    for (const DatasetOptions& options : {DatasetOptions{}, {everything}, {.memory_budget = 0}}) {
      const Dataset dataset(path(), preprocessing, options);
      for (Index image = 0; image < dataset.size(); ++image) {
        std::vector<float> expected(3 * 12 * 12);
        preprocess_file(dataset.examples()[image].path, preprocessing, expected);
        EXPECT_EQ(values_of(dataset.pixels(std::span(&image, 1))), expected);
      }
    }
  }
}

TEST_F(Photos, ABatchDependsOnNeitherThreadsNorMemoryNorEarlierBatches) {
  add("a", 9);
  add("b", 7);
  const BatchOptions options{.size = 5, .seed = 3, .mixup = 0.8, .cutmix = 1};
  const Dataset kept(path(), colour, {.augmentation = everything, .threads = 1});
  EXPECT_EQ(kept.streamed(), 0);
  EXPECT_TRUE(kept.held_out());
  Batches in_order(kept, options);
  for (const Index budget : {0, 6000}) {
    const Dataset streamed(path(), colour,
                           {.augmentation = everything, .memory_budget = budget, .threads = 3});
    EXPECT_GT(streamed.streamed(), 0);
    EXPECT_EQ(streamed.fingerprint(), kept.fingerprint());
    for (Index step = 0; step < 6; ++step) {
      const Batch expected = in_order.get(step / 3, step % 3);
      const Batch resumed = Batches(streamed, options).get(step / 3, step % 3);
      EXPECT_EQ(values_of(resumed.input), values_of(expected.input));
      EXPECT_EQ(values_of(resumed.targets), values_of(expected.targets));
    }
  }
  EXPECT_NE(Dataset(path(), colour, {.seed = 1}).fingerprint(), kept.fingerprint());
}

TEST(Batches, AnEpochHoldsEachImageOnceInItsOwnOrder) {
  const Dataset dataset = plain({0, 0, 0, 0, 1, 1, 1, 1, 1});
  Batches batches(dataset, {.size = 8});
  ASSERT_EQ(batches.per_epoch(), 2);
  std::vector<Index> images = batches.get(0, 0).images;
  EXPECT_NE(images, batches.get(1, 0).images);
  const Batch last = batches.get(0, 1);
  EXPECT_EQ(last.input.shape(), (Shape{1, 1, 8, 8}));
  images.push_back(last.images[0]);
  EXPECT_THAT(images, ::testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT([&] { batches.get(0, 2); }, fails_with("no batch 2"));
}

TEST(Batches, MixedTargetsSayHowMuchOfEachPictureThereIs) {
  const Dataset dataset = plain({0, 0, 1, 1, 1});
  for (const BatchOptions& options : {BatchOptions{.mixup = 1}, {.cutmix = 1}}) {
    Batches batches(dataset, options);
    std::set<float> shares;
    for (Index epoch = 0; epoch < 20; ++epoch) {
      const Batch batch = batches.get(epoch, 0);
      for (Index row = 0; row < 5; ++row) {
        const auto pixels = batch.input.values().subspan(64 * row, 64);
        const float* target = batch.targets.data() + 2 * row;
        EXPECT_NEAR(std::reduce(pixels.begin(), pixels.end()) / 6400, target[1], 1e-5);
        EXPECT_NEAR(target[0] + target[1], 1, 1e-6);
        shares.insert(target[1]);
      }
    }
    EXPECT_GT(shares.size(), 10);
  }
}

TEST(Targets, AreSmoothedAndWeighted) {
  const Dataset dataset = plain({0, 1, 1, 1});
  const auto row = [&](const TargetOptions& options, Index label) {
    std::vector<float> values(2);
    Targets(dataset, options).add(std::span(&label, 1), 1, values);
    return values;
  };
  EXPECT_THAT(row({.label_smoothing = 0.5}, 0), ElementsAre(0.75, 0.25));
  EXPECT_THAT(row({.label_smoothing = 0.5, .balance_classes = true}, 0), ElementsAre(1.5, 0.5));
  EXPECT_THAT(row({.class_weights = {5, 1}}, 1), ElementsAre(0, 0.5));
  EXPECT_THAT([&] { row({.class_weights = {1}}, 0); }, fails_with("1 class weights for 2"));
  EXPECT_THAT([&] { row({.class_weights = {1, -1}}, 0); }, fails_with("\"b\""));
}

TEST(Targets, OfSeveralLabelsAreSmoothedOneByOne) {
  const Image image = painted({8, 8}, std::plus());
  const Dataset dataset(
      {{"a", "b", "c"}, {{.labels = {0, 2}, .image = image}, {.labels = {1}, .image = image}}, true}, raw);
  std::vector<float> row(3);
  Targets(dataset, {.label_smoothing = 0.5}).add(dataset.examples()[0].labels, 1, row);
  EXPECT_THAT(row, ElementsAre(0.75, 0.25, 0.75));
  EXPECT_THAT([&] { Targets(dataset, {.balance_classes = true}); }, fails_with("multi-label"));
}

TEST(Augmentation, ShiftsOverBlackAndFlipsOnlyIfAsked) {
  const Image image = painted({1, 3}, [](Index, Index x) { return x + 1; });
  const auto outcomes = [&](const Augmentation& augmentation) {
    std::set<std::string> seen;
    Random random{0};
    for (int draw = 0; draw < 200; ++draw) {
      const Image result = perturb(image, augmentation, random);
      seen.insert(fmt::format("{}{}{}", result.row(0)[0], result.row(0)[1], result.row(0)[2]));
    }
    return seen;
  };
  EXPECT_THAT(outcomes({}), ElementsAre("123"));
  EXPECT_THAT(outcomes({.flip = true}), ElementsAre("123", "321"));
  EXPECT_THAT(outcomes({.shift = 1}), ElementsAre("000", "012", "123", "230"));
}

TEST(Augmentation, JitterScalesBrightnessWithinItsBounds) {
  const std::vector<std::uint8_t> grey(3, 100);
  std::set<int> seen;
  Random random{0};
  for (int draw = 0; draw < 1000; ++draw) {
    const Image result = perturb(Image::view(grey.data(), {1, 1}, 3), {.jitter = 0.2}, random);
    EXPECT_THAT(std::vector(result.row(0).begin(), result.row(0).end()), Each(result.row(0)[0]));
    seen.insert(result.row(0)[0]);
  }
  EXPECT_EQ(*seen.begin(), 80);
  EXPECT_EQ(*seen.rbegin(), 120);
}

TEST(Augmentation, CropsFollowTheFit) {
  const Image ramp = painted({50, 200}, [](Index, Index x) { return 50 + x; });
  const Augmentation slight{.crop_scale = 0.9, .crop_stretch = 1};
  Random random{0};
  const auto crop = [&](Fit fit) {
    Preprocessing preprocessing = raw;
    preprocessing.fit = fit;
    return random_crop(ramp, preprocessing, slight, random);
  };
  // The columns of the picture that a row spans.
  const auto span_of = [](const Image& image) { return (image.row(4)[7] - image.row(4)[0]) * 8.0F / 7; };
  EXPECT_THAT(span_of(crop(Fit::cover)), FloatNear(49, 4));
  EXPECT_THAT(span_of(crop(Fit::squash)), FloatNear(190, 12));
  const Image padded = crop(Fit::contain);
  EXPECT_THAT(span_of(padded), FloatNear(190, 12));
  EXPECT_EQ(padded.row(0)[4], 0);
  EXPECT_EQ(size_for_crops({300, 400}, colour, {.crop_scale = 0.64}), (Size{15, 20}));
}

}  // namespace
}  // namespace foveal::test
