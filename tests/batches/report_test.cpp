#include "train/report.h"

#include "support/expect.h"

namespace foveal::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Not;

Metrics measured(bool multi_label,
                 const std::vector<std::pair<std::vector<float>, std::vector<Index>>>& rows) {
  Metrics metrics(std::ssize(rows[0].first), multi_label);
  for (Index image = 0; const auto& [logits, labels] : rows) metrics.add(image++, logits, labels);
  return metrics;
}

// The expected values in the first two tests are scikit-learn's.

TEST(Metrics, OfOneLabel) {
  const Metrics metrics = measured(
      false, {{{2, 1, 0}, {0}}, {{0, 3, 1}, {0}}, {{0, 1, 0}, {1}}, {{1, 1, 0}, {1}}, {{0, 2, 1}, {1}}});
  EXPECT_NEAR(metrics.loss(), 1.079699, 1e-6);
  EXPECT_EQ(metrics.top1(), 0.6);
  EXPECT_NEAR(metrics.macro_f1(), 0.583333, 1e-6);
  EXPECT_EQ(metrics.classes()[0].recall(), 0.5);
  EXPECT_FALSE(metrics.classes()[2].precision());
  EXPECT_EQ(metrics.confusion(), (Metrics::Confusion{{{0, 0}, 1}, {{0, 1}, 1}, {{1, 0}, 1}, {{1, 1}, 2}}));
}

TEST(Metrics, OfSeveralLabels) {
  const Metrics metrics = measured(true, {{{2, -1}, {0}}, {{1, 3}, {1}}, {{-1, -2}, {0, 1}}, {{-3, 1}, {}}});
  EXPECT_NEAR(metrics.loss(), 0.825510, 1e-6);
  EXPECT_NEAR(metrics.score(), 0.791667, 1e-6);
  EXPECT_EQ(metrics.average_precision(1), 0.75);
  EXPECT_EQ(metrics.micro_f1(), 0.5);
  EXPECT_EQ(metrics.exact_match(), 0.25);
}

TEST(Metrics, KeepOnlyTheWorstMistakes) {
  Metrics metrics(2, false);
  for (Index image = 0; image < 100; ++image)
    metrics.add(image, std::vector<float>{0, 1.0F + image % 50}, std::vector<Index>{0});
  const auto mistakes = metrics.worst_mistakes();
  ASSERT_EQ(mistakes.size(), Metrics::kept_mistakes);
  EXPECT_THAT(
      std::vector(mistakes.begin(), mistakes.begin() + 3),
      ElementsAre(Field(&Mistake::image, 49), Field(&Mistake::image, 99), Field(&Mistake::image, 48)));
}

TEST(Metrics, NeverCountNaNAsCorrect) {
  const Metrics metrics = measured(false, {{{NAN, NAN}, {0}}});
  EXPECT_EQ(metrics.top5(), 0);
  EXPECT_TRUE(std::isnan(metrics.loss()));
}

TEST(Report, KeepsTextAsText) {
  const std::string text = "<x>\"'&\xFF";
  const std::vector<std::string> names{text, text};
  const std::vector<Example> examples{{text}};
  const std::vector<HistoryPoint> history{{text, 0, 1}, {text + "2", 1, 0.5}};
  const std::string page =
      report_page({text, {{text, text}}, names, examples, history, names}, measured(false, {{{0, 1}, {0}}}));
  EXPECT_THAT(page, AllOf(HasSubstr("&lt;x&gt;&quot;"), HasSubstr("Cannot be read"), HasSubstr("<polyline"),
                          Not(HasSubstr("<x>")), Not(HasSubstr("\"'&")), Not(HasSubstr("\xFF"))));
}

TEST(Report, CopesWithNoImagesAndAHistoryOfOnePoint) {
  const std::vector<std::string> names{"a", "b"};
  const std::vector<HistoryPoint> history{{"probe", 0, 0, NAN, 1}};
  EXPECT_THAT(report_page({.classes = names, .history = history}, Metrics(2, false)),
              AllOf(HasSubstr("No images"), HasSubstr("<circle"), Not(HasSubstr("nan\""))));
}

TEST(Report, StaysSmallWithAThousandClasses) {
  const std::vector<std::string> names(1000, "name");
  const std::uint8_t pixel = 0;
  const std::vector<Example> examples{{.image = Image::view(&pixel, {1, 1}, 1)}};
  Metrics metrics(1000, false);
  for (Index i = 0; i < 3000; ++i) {
    std::vector<float> logits(1000);
    logits[i * i / 7 % 1000] = 1;
    metrics.add(0, logits, std::vector<Index>{i % 1000});
  }
  const std::string page = report_page({.classes = names, .examples = examples}, metrics);
  EXPECT_THAT(page, AllOf(HasSubstr("1,000 classes are listed worst first"), HasSubstr("10 to a square")));
  EXPECT_LT(page.size(), 1'000'000);
}

}  // namespace
}  // namespace foveal::test
