#include <array>
#include <cmath>
#include <cstdint>
#include <future>
#include <limits>

#include "checkpoint/checkpoint.h"
#include "foveal/foveal.h"
#include "support/expect.h"

namespace foveal {
namespace {

using test::fails_with;
using test::is_close;

/// Both its logits and its embedding are an image's mean colour, times a gain.
class MeanColour : public nn::ImageModel {
 public:
  MeanColour(Index classes, float gain) : ImageModel("MeanColour"), classes_(classes), gain_(gain) {}

  Index channels() const override { return 3; }
  Index classes() const override { return classes_; }
  Value embed(Value pixels, nn::Pool) const override { return pixels.mean({2, 3}) * gain_; }

 private:
  Value forward(Value pixels) const override { return embed(pixels, nn::Pool::native); }

  Index classes_;
  float gain_;
};

struct Variant {
  std::vector<std::string> labels = {"red", "green", "blue"};
  bool sigmoid_scores = false;
  float gain = 1;
};

Model colour_model(const Variant& variant = {}) {
  return {"colours",
          {.network = std::make_shared<MeanColour>(std::ssize(variant.labels), variant.gain),
           .preprocessing = {.size = {1, 1}, .mean = {0, 0, 0}, .deviation = {1, 1, 1}, .rescale = 1},
           .labels = variant.labels,
           .sigmoid_scores = variant.sigmoid_scores},
          {.precision = 32}};
}

Image pixel(std::uint8_t red, std::uint8_t green, std::uint8_t blue) {
  const auto samples = std::make_shared<std::array<std::uint8_t, 3>>(std::array{red, green, blue});
  return {{samples, samples->data()}, {1, 1}, 3};
}

TEST(Model, RanksClassesWithSoftmaxScores) {
  const auto results = colour_model().predict({pixel(1, 3, 2), pixel(255, 255, 0)}, 2);
  ASSERT_EQ(results.size(), 2);
  ASSERT_EQ(results[0].size(), 2);
  EXPECT_EQ(results[0][0].label, "green");
  EXPECT_NEAR(results[0][0].score, 0.665241, 1e-6);
  EXPECT_EQ(results[0][1].index, 2);
  EXPECT_NEAR(results[0][1].score, 0.244728, 1e-6);
  // Large logits do not overflow, and a tie goes to the lower index.
  EXPECT_EQ(results[1][0].label, "red");
  EXPECT_FLOAT_EQ(results[1][0].score, 0.5F);
}

TEST(Model, ScoresEachClassAloneWhenMultiLabel) {
  const auto best = colour_model({.sigmoid_scores = true}).predict({pixel(0, 1, 2)}, 100)[0];
  ASSERT_EQ(best.size(), 3);
  EXPECT_NEAR(best[0].score, 0.880797, 1e-6);
  EXPECT_NEAR(best[2].score, 0.5, 1e-6);
}

TEST(Model, EmbedsAndNormalizes) {
  const Model model = colour_model();
  const std::vector<Input> inputs{pixel(3, 0, 4), pixel(0, 0, 0)};
  EXPECT_TRUE(is_close(model.embed(inputs), Tensor({2, 3}, {3, 0, 4, 0, 0, 0}), 1e-6));
  EXPECT_TRUE(
      is_close(model.embed(inputs, {.normalize = true}), Tensor({2, 3}, {0.6F, 0, 0.8F, 0, 0, 0}), 1e-6));
  EXPECT_EQ(model.embed({}).shape(), (Shape{0, 3}));
}

TEST(Model, RefusesWhatItCannotAnswer) {
  const Model model = colour_model();
  EXPECT_THAT([&] { model.predict({pixel(1, 2, 3), "missing.jpg"}); }, fails_with("missing.jpg"));
  EXPECT_THAT([&] { model.embed({"missing.jpg", "absent.jpg"}); }, fails_with("missing.jpg"));
  EXPECT_THAT([&] { model.predict({pixel(1, 2, 3)}, 0); }, fails_with("top"));
  EXPECT_THAT([&] { model(Tensor::filled({3, 1, 1}, 0)); }, fails_with("colours", "[3, 1, 1]"));
  EXPECT_THAT([] { colour_model({.labels = {}}).predict({pixel(1, 2, 3)}); },
              fails_with("colours has no classifier", "embed"));
  EXPECT_THAT([] { colour_model({.gain = std::numeric_limits<float>::max()}).predict({pixel(1, 2, 3)}); },
              fails_with("NaN or infinity"));
}

TEST(Model, GivesEmbeddingsForPixelsWithoutAClassifier) {
  const Tensor pixels({1, 3, 1, 2}, {1, 3, 0, 0, 5, 7});
  EXPECT_TRUE(is_close(colour_model({.labels = {}})(pixels), Tensor({1, 3}, {2, 0, 6}), 1e-6));
}

/// A real network, since only its matrix products depend on how the work is shared.
Model small_vit(int precision, int threads) {
  manual_seed(0);
  const nn::VitConfig config{
      .image_size = 32, .patch_size = 4, .dim = 96, .depth = 2, .heads = 3, .head_dim = 32, .mlp_dim = 200};
  return {"small",
          {.network = std::make_shared<nn::VisionTransformer>(config)},
          {.precision = precision, .threads = threads}};
}

TEST(Model, GivesTheSameBitsAloneInABatchAndFromAnyThreads) {
  const Tensor pixels = Tensor::uniform({5, 3, 32, 32}, -1, 1, 0);
  const std::span<const float> last = pixels.values().last(pixels.size() / 5);
  for (const int precision : {32, 16}) {
    const Tensor expected = small_vit(precision, 1)(pixels);
    for (const int threads : {2, 4}) {
      const Model model = small_vit(precision, threads);
      std::future<Tensor> concurrent = std::async(std::launch::async, model, pixels);
      EXPECT_TRUE(is_close(model(pixels), expected, 0));
      EXPECT_TRUE(is_close(concurrent.get(), expected, 0));
      const Tensor alone = model(Tensor({1, 3, 32, 32}, {last.begin(), last.end()}));
      EXPECT_TRUE(std::ranges::equal(alone.values(), expected.values().last(96)));
    }
  }
}

TEST(Benchmark, MakesAtLeastThreeRuns) {
  const Benchmark result = benchmark(colour_model(), {.batch = 2, .seconds = 0});
  EXPECT_EQ(result.runs, 3);
  EXPECT_GE(result.ms_per_image, result.fastest_ms_per_image);
  EXPECT_THAT([] { benchmark(colour_model(), {.batch = 0}); }, fails_with("batch"));
}

}  // namespace
}  // namespace foveal
