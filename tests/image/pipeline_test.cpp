#include "foveal/image.h"
#include "image/cases.h"
#include "image/resampler.h"
#include "image/stored.h"
#include "support/expect.h"

namespace foveal::test {
namespace {

using nlohmann::json;

std::vector<std::uint8_t> noise(Index count) {
  std::vector<std::uint8_t> samples(count);
  for (std::uint32_t i = 0; i < count; ++i) samples[i] = i * i * 2654435761U >> 24U;
  return samples;
}

TEST(Resampling, EqualsPillowOnEveryInstructionSet) {
  for (const json& numbers : expected("resampling")) {
    const auto [channels, filter, height, width, rows, columns, top, bottom, left, right, sum] =
        numbers.get<std::array<Index, 11>>();
    const std::vector<std::uint8_t> samples = noise(height * width * channels);
    const Taps horizontal(static_cast<Filter>(filter), width, columns, {left, right});
    const Taps vertical(static_cast<Filter>(filter), height, rows, {top, bottom});
    for (const Isa isa : supported_isas()) {
      Index y = 0;
      const RowSource next_row = [&, length = width * channels] { return &samples.at(y++ * length); };
      EXPECT_EQ(checksum(resample(next_row, channels, horizontal, vertical, FirstPass::horizontal, isa)), sum)
          << name_of(isa) << ' ' << numbers;
    }
  }
}

TEST(Pipelines, EqualTransformersAndTimmFromFileToTensor) {
  const std::string stored = contents(image_fixtures / "tensors.f32");
  std::size_t offset = 0;
  for (const json& pipeline : expected("pipelines")) {
    const Preprocessing preprocessing = read_pipeline(pipeline);
    for (const std::string name : pipeline.at("files")) {
      std::vector<float> wanted = room_for(preprocessing);
      std::vector<float> actual = wanted;
      const std::size_t bytes = wanted.size() * sizeof(float);
      ASSERT_EQ(stored.copy(reinterpret_cast<char*>(wanted.data()), bytes, offset), bytes);
      offset += bytes;
      preprocess_file(image_fixtures / "shapes" / name, preprocessing, actual);
      const Shape shape{std::ssize(actual)};
      EXPECT_TRUE(is_close({shape, actual}, {shape, wanted}, 1e-6)) << name << ' ' << pipeline;
    }
  }
  EXPECT_EQ(offset, stored.size());
}

TEST(Pipelines, StreamingEqualsTurningUprightFirst) {
  for (const json& pipeline : expected("pipelines")) {
    const Preprocessing preprocessing = read_pipeline(pipeline);
    for (int tag = 2; tag <= 8; ++tag) {
      const auto file = image_fixtures / "formats" / ("turned-" + std::to_string(tag) + ".jpg");
      std::vector<float> streamed = room_for(preprocessing);
      std::vector<float> whole = streamed;
      preprocess_file(file, preprocessing, streamed);
      preprocess(read_image(file), preprocessing, whole);
      EXPECT_TRUE(streamed == whole) << tag << ' ' << pipeline;
    }
  }
}

TEST(Pipelines, TakeSliversAndStridedViews) {
  const Preprocessing preprocessing{
      .size = {224, 224}, .mean = {0}, .deviation = {1}, .fit = Fit::short_edge, .rescale = 1};
  std::vector<std::uint8_t> samples(10000, 200);
  for (Index i = 0; i < 10000; i += 2) samples[i] = 9;
  std::vector<float> chw = room_for(preprocessing);
  preprocess(Image::view(samples.data(), {5000, 1}, 1, 2), preprocessing, chw);
  EXPECT_EQ(std::ranges::count(chw, 9.0F), 224 * 224);
  samples.assign(5000, 7);
  preprocess(Image::view(samples.data(), {1, 5000}, 1), preprocessing, chw);
  EXPECT_EQ(std::ranges::count(chw, 7.0F), 224 * 224);

  EXPECT_THAT([&] { preprocess(Image(), preprocessing, chw); }, fails_with("empty"));
  EXPECT_THAT([&] { Image::view(samples.data(), {2, 2}, 4); }, fails_with("not 4"));
  chw.pop_back();
  EXPECT_THAT([&] { preprocess(Image::view(samples.data(), {1, 1}, 1), preprocessing, chw); },
              fails_with("[1, 224, 224]", "50175"));
}

TEST(Settings, AnotherSizeKeepsTheCropFraction) {
  const Preprocessing dino = read_transformers_preprocessing({{"size", 256}}, "dinov2_with_registers");
  EXPECT_EQ(with_size(dino, {224, 224}), dino);
  EXPECT_EQ(with_size(dino, {518, 518}).resize_box(), (Size{592, 592}));
  EXPECT_EQ(with_size(dino, {224, 448}).resize_box(), (Size{256, 512}));
  EXPECT_EQ(with_size(dino, {224, 448}).fit, Fit::cover);
  const Preprocessing timm = read_timm_preprocessing({{"crop_pct", 0.95}});
  EXPECT_EQ(timm.resize_box(), (Size{235, 235}));
  EXPECT_EQ(with_size(timm, {288, 288}).resize_box(), (Size{303, 303}));
  EXPECT_THAT([&] { with_size(timm, {0, 3}); }, fails_with("0x3"));
}

TEST(Settings, AreDescribedInOneLine) {
  EXPECT_EQ(describe(read_transformers_preprocessing(json::object(), "resnet")),
            "resize to 384x384 (bicubic), mean 0.5, deviation 0.5");
  EXPECT_EQ(describe(read_timm_preprocessing(json::object())),
            "short edge to 256 (bicubic), centre crop 224x224, mean 0.485 0.456 0.406, "
            "deviation 0.229 0.224 0.225");
}

TEST(Settings, WhatCannotBeReproducedIsRefused) {
  for (const auto& [config, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"({"image_processor_type": "BeitImageProcessor"})", "BeitImageProcessor is not supported"},
           {R"({"resample": 5})", "\"resample\" is 5"},
           {R"({"do_resize": false})", "do_resize"},
           {R"({"do_pad": true})", "do_pad"},
           {R"({"size": {"shortest_edge": 224}})", "without a crop"},
           {R"({"size": {"shortest_edge": 224, "longest_edge": 400}})", "longest_edge"},
           {R"({"size": -1})", "whole number"},
           {R"({"size": "big"})", "\"size\" is \"big\""},
           {R"({"image_std": [1, 0, 1]})", "zero"},
           {R"({"image_mean": [0.5]})", "1 means but 3"},
           {"[]", "not a JSON object"}}) {
    const json parsed = json::parse(config);
    EXPECT_THAT([&] { read_transformers_preprocessing(parsed, "vit"); }, fails_with(cause));
  }
  for (const auto& [key, value] : std::vector<std::pair<std::string, json>>{
           {"crop_mode", "rrc"}, {"interpolation", "hamming"}, {"crop_pct", 0}, {"input_size", 224}}) {
    const json config{{key, value}};
    EXPECT_THAT([&] { read_timm_preprocessing(config); }, fails_with(key));
  }
}

}  // namespace
}  // namespace foveal::test
