#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "foveal/tensor.h"

namespace foveal {

/// Counts of images, for one class or summed over all. A fraction of nothing is absent.
struct ClassCounts {
  Index labelled = 0;
  Index predicted = 0;
  /// Both labelled and predicted.
  Index correct = 0;

  std::optional<double> precision() const;
  std::optional<double> recall() const;
  std::optional<double> f1() const;
};

struct Mistake {
  /// As given to Metrics::add().
  Index image = 0;
  double loss = 0;

  struct Scored {
    Index label = 0;
    float probability = 0;
  };
  /// The label that was missed by most, and the likeliest class that was predicted wrongly. A multi-label
  /// mistake may lack one of them.
  std::optional<Scored> missed;
  std::optional<Scored> wrong;
};

/// Measures a classifier as its outputs arrive, in memory that does not grow with the number of images.
/// A multi-label model predicts each class whose probability is above a half. The others predict their best
/// class, which is correct if it is any of the image's labels.
class Metrics {
 public:
  static constexpr std::size_t kept_mistakes = 24;
  /// From (label, prediction) to a count of images, without the zeros.
  using Confusion = std::map<std::pair<Index, Index>, Index>;

  Metrics(Index classes, bool multi_label);

  /// `image` is the position of its Example. Logits that are not finite make the loss NaN, and predict
  /// nothing.
  void add(Index image, std::span<const float> logits, std::span<const Index> labels);

  bool multi_label() const { return multi_label_; }
  Index images() const { return images_; }
  /// The mean cross-entropy, or binary cross-entropy, with no smoothing and no weights.
  double loss() const { return per_image(loss_); }
  /// The fraction of images with a label among the best class, or the best five.
  double top1() const { return per_image(top1_); }
  double top5() const { return per_image(top5_); }
  /// The fraction of images whose predictions are all right, with none missing.
  double exact_match() const { return per_image(exact_); }
  /// The one number to choose a model by: top1(), or mean_average_precision() if multi-label.
  double score() const { return multi_label_ ? mean_average_precision() : top1(); }

  std::span<const ClassCounts> classes() const { return classes_; }
  /// Those that are labelled or predicted, rising.
  std::vector<Index> classes_in_use() const;
  /// Over all the predictions together.
  double micro_f1() const;
  /// The mean over the classes that are labelled or predicted.
  double macro_f1() const;
  /// Multi-label only. Logits in the same step of 1/64, or beyond ±16, count as tied.
  std::optional<double> average_precision(Index label) const;
  double mean_average_precision() const;

  /// If multi-label, a missed label is counted against the image's likeliest wrong prediction, if it has one.
  const Confusion& confusion() const { return confusion_; }
  /// Those with the highest loss, the worst first.
  std::span<const Mistake> worst_mistakes() const { return mistakes_; }

 private:
  /// The images whose logit for a class falls in one step.
  struct Bin {
    std::uint32_t all = 0;
    std::uint32_t labelled = 0;
  };

  Mistake add_single(std::span<const float> logits, Index label);
  Mistake add_multiple(std::span<const float> logits, std::span<const Index> labels);
  void remember(const Mistake& mistake);
  double per_image(double total) const { return images_ > 0 ? total / images_ : 0; }

  bool multi_label_;
  Index images_ = 0;
  Index top1_ = 0;
  Index top5_ = 0;
  Index exact_ = 0;
  double loss_ = 0;
  std::vector<ClassCounts> classes_;
  /// For each class, from the highest logits to the lowest.
  std::vector<std::vector<Bin>> histograms_;
  Confusion confusion_;
  std::vector<Mistake> mistakes_;
};

}  // namespace foveal
