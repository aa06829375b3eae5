#include <unistd.h>

#include <thread>

#include "foveal/image.h"
#include "image/exif.h"
#include "image/stored.h"
#include "support/expect.h"
#include "support/temp_folder.h"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;

const fs::path formats = image_fixtures / "formats";

std::uint32_t rgb_checksum(const Image& image) {
  std::vector<std::uint8_t> rgb;
  for (Index y = 0; y < image.size().height; ++y) {
    for (const std::uint8_t sample : image.row(y)) rgb.insert(rgb.end(), 3 / image.channels(), sample);
  }
  return checksum(rgb);
}

Image decode(std::string_view bytes) { return decode_image(std::as_bytes(std::span(bytes))); }

std::string error_of(std::string_view bytes) {
  try {
    decode(bytes);
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

TEST(Decoding, EqualsPillowOnTheCallingThreadAlone) {
  const auto threads = [] { return std::distance(fs::directory_iterator("/proc/self/task"), {}); };
  const auto before = threads();
  const nlohmann::json decoded = expected("decoded");
  for (const auto& [name, wanted] : decoded.items()) {
    const Image image = read_image(formats / name);
    EXPECT_EQ(image.size(), (Size{wanted[0], wanted[1]})) << name;
    EXPECT_EQ(rgb_checksum(image), wanted[2]) << name;
    EXPECT_EQ(threads(), before) << name;
  }
  EXPECT_EQ(read_image(formats / "grey-alpha.png").channels(), 1);
}

TEST(Decoding, NeverGivesHalfAnImageAndPrintsNothing) {
  ::testing::internal::CaptureStderr();
  for (const fs::path& file : fs::directory_iterator(formats)) {
    const std::string bytes = contents(file);
    const std::uint32_t whole = rgb_checksum(decode(bytes));
    for (const int percent : {10, 50, 80, 95}) {
      // A cut that loses only what follows the pixels may go unnoticed.
      const std::string cut = bytes.substr(0, bytes.size() * percent / 100);
      if (error_of(cut).empty()) {
        EXPECT_EQ(rgb_checksum(decode(cut)), whole) << file << ' ' << percent;
      }
    }
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST(Decoding, ErrorsNameTheFileAndTheCause) {
  const TempFolder folder;
  const std::string svg = R"(<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>)";
  for (const auto& [file, cause] : std::vector<std::pair<fs::path, std::string>>{
           {folder.path() / "missing.jpg", "No such file"},
           {folder.path(), "Is a directory"},
           {folder.write("empty.jpg"), "empty"},
           {folder.write("drawing.png", svg), "not an image"},
           {folder.write("health.bmp", "BMI,age,height,weight\n"), "not an image"},
           {image_fixtures / "refused/huge.png", "20000x20000 pixels is too large"},
           {image_fixtures / "refused/float.tif", "float"}}) {
    EXPECT_THAT([&] { read_image(file); }, fails_with(file.string() + ": ", cause));
  }
}

TEST(Decoding, AFileCutBelowTheCropFailsAndWritesNothing) {
  const TempFolder folder;
  const std::string bytes = contents(formats / "rgb.jpg");
  const fs::path file = folder.write("cut.jpg", bytes.substr(0, bytes.size() - 20));
  const Preprocessing middle{.size = {1, 1}, .mean = {0}, .deviation = {1}, .box = Size{37, 45}};
  std::vector<float> chw{-1};
  EXPECT_THAT([&] { preprocess_file(file, middle, chw); }, fails_with("cut.jpg", "truncated"));
  EXPECT_EQ(chw[0], -1);
}

TEST(Decoding, AJpegWithQuirksIsReadButOneWithMissingDataIsNot) {
  const std::string sound = contents(formats / "rgb.jpg");
  std::string padded = sound;
  padded.insert(padded.find("\xFF\xDB"), "junk");
  EXPECT_EQ(rgb_checksum(decode(padded)), rgb_checksum(decode(sound)));
  const std::size_t scan = sound.find("\xFF\xDA");
  EXPECT_THAT(error_of(sound.substr(0, scan + 100) + "\xFF\xD9"), ::testing::HasSubstr("premature end"));
}

TEST(Decoding, ExifOrientationSurvivesEitherByteOrderAndAnyCut) {
  using namespace std::string_literals;
  const std::string big = "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06"s;
  const std::string little = "Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x08\0"s;
  EXPECT_EQ(exif_orientation(big), 6);
  EXPECT_EQ(exif_orientation(little), 8);
  EXPECT_EQ(exif_orientation(big.substr(0, big.size() - 1) + '\x09'), std::nullopt);
  for (std::size_t size = 0; size < big.size(); ++size)
    EXPECT_EQ(exif_orientation(big.substr(0, size)), std::nullopt) << size;
}

TEST(Decoding, FastDecodingChangesOnlyLargeJpegsAndOnlyALittle) {
  const auto mean_change = [](const fs::path& file, Index side) {
    Preprocessing preprocessing{.size = {side, side}, .mean = {0}, .deviation = {1}, .rescale = 1};
    std::vector<float> exact(side * side);
    std::vector<float> fast(side * side);
    preprocess_file(file, preprocessing, exact);
    preprocessing.fast_decode = true;
    preprocess_file(file, preprocessing, fast);
    double total = 0;
    for (Index i = 0; i < side * side; ++i) total += std::abs(fast[i] - exact[i]);
    return total / static_cast<double>(side * side);
  };
  for (const char* name : {"rgb.jpg", "grey.jpg", "cmyk.jpg", "progressive.jpg", "turned-6.jpg"}) {
    EXPECT_THAT(mean_change(formats / name, 6), ::testing::AllOf(::testing::Gt(0), ::testing::Lt(6))) << name;
    EXPECT_EQ(mean_change(formats / name, 16), 0) << name;
  }
  EXPECT_EQ(mean_change(formats / "rgb.png", 6), 0);
}

TEST(Decoding, WorksAfterFork) {
  const auto read_all = [] {
    for (const fs::path& file : fs::directory_iterator(formats)) read_image(file);
  };
  read_all();
  EXPECT_EXIT((alarm(60), read_all(), _exit(0)), ::testing::ExitedWithCode(0), "");
}

TEST(Decoding, ThreadsKeepTheirOwnErrors) {
  std::vector<std::pair<std::string, std::string>> cases;
  for (const char* name : {"rgb.jpg", "rgb.png", "rgb.gif", "rgb.webp"}) {
    const std::string bytes = contents(formats / name);
    const std::string cut = bytes.substr(0, bytes.size() * 3 / 4);
    cases.emplace_back(bytes, "");
    cases.emplace_back(cut, error_of(cut));
    EXPECT_THAT(cases.back().second, ::testing::HasSubstr("file ("));
  }
  std::vector<std::jthread> threads;
  threads.reserve(cases.size());
  for (const auto& one : cases) {
    threads.emplace_back([&one] {
      for (int i = 0; i < 50; ++i) ASSERT_EQ(error_of(one.first), one.second);
    });
  }
}

}  // namespace
}  // namespace foveal::test
