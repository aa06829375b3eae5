#include "train/probe.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "train/lbfgs.h"

namespace foveal {
namespace {

/// The constant feature. Near the others' largest deviation, it leaves the problem well conditioned.
constexpr float kBiasFeature = 0.25F;
/// Images are taken this many at a time, which bounds the memory for their logits.
constexpr Index kChunk = 4096;

/// The path of penalties, from the strongest down, in steps of √10.
constexpr double kStrongestPenalty = 10;
constexpr int kPenalties = 13;

constexpr double kPathTolerance = 1e-2;
constexpr double kFinalTolerance = 1e-5;

std::vector<double> column_means(const Tensor& features) {
  const Index rows = features.shape()[0];
  std::vector<double> means(features.shape()[1]);
  for (Index row = 0; row < rows; ++row) {
    const float* values = features.data() + row * std::ssize(means);
    for (double& mean : means) mean += *values++ / static_cast<double>(rows);
  }
  return means;
}

/// The root of the summed variances, or 1 if the rows are all the same.
double spread_of(const Tensor& features, const std::vector<double>& means) {
  double squares = 0;
  for (const float* value = features.data(); value < features.data() + features.size();) {
    for (const double mean : means) squares += std::pow(*value++ - mean, 2);
  }
  const double spread = std::sqrt(squares / static_cast<double>(features.shape()[0]));
  return spread > 1e-12 ? spread : 1;
}

struct Chunk {
  Parameter features;
  Parameter targets;
};

/// The features are the weights of both products, so the engine packs them only once.
Value gradient_and_losses(Value point, const std::vector<Chunk>& chunks, bool multi_label) {
  std::optional<Value> gradient;
  std::vector<Value> losses;
  for (const Chunk& chunk : chunks) {
    const Value x = chunk.features;
    const Value targets = chunk.targets;
    const Value logits = linear(point, x).permute({1, 0});
    const Value loss = multi_label ? logits.apply(Function::softplus) - targets * logits
                                   : targets * -1.0F * logits.log_softmax();
    const Value expected = multi_label ? logits.sigmoid() : logits.softmax() * targets.sum({1}, true);
    const Value part = linear((expected - targets).permute({1, 0}), x.permute({1, 0}));
    gradient = gradient ? *gradient + part : part;
    losses.push_back(loss.sum({1}));
  }
  losses.insert(losses.begin(), gradient->reshape({-1}));
  return concat(losses, 0);
}

Options at_32_bits(Options options) {
  options.precision = 32;
  return options;
}

}  // namespace

Tensor rows_of(const Tensor& matrix, Index begin, Index end) {
  const Index width = matrix.shape()[1];
  Tensor rows = Tensor::uninitialized({end - begin, width});
  std::copy_n(matrix.data() + begin * width, rows.size(), rows.data());
  return rows;
}

Tensor LinearHead::logits(const Tensor& features, const Options& options) const {
  return Program([&](Value x) { return linear(x, Parameter(weight), Parameter(bias)); },
                 at_32_bits(options))(features);
}

Probe::Probe(const Tensor& features, const Tensor& targets, bool multi_label, const Options& options,
             std::function<void()> poll)
    : images_(features.shape()[0]),
      width_(features.shape()[1]),
      classes_(targets.shape()[1]),
      mean_(column_means(features)),
      scale_(spread_of(features, mean_)),
      poll_(std::move(poll)),
      evaluate_(
          [=, this](Value point) {
            std::vector<Chunk> chunks;
            for (Index begin = 0; begin < images_; begin += kChunk) {
              const Index end = std::min(begin + kChunk, images_);
              chunks.push_back(
                  {{{end - begin, width_ + 1}, [=, this] { return conditioned(features, begin, end); }},
                   {{end - begin, classes_}, [=] { return rows_of(targets, begin, end); }}});
            }
            return gradient_and_losses(point, chunks, multi_label);
          },
          at_32_bits(options)) {}

Tensor Probe::conditioned(const Tensor& features, Index begin, Index end) const {
  Tensor result = Tensor::uninitialized({end - begin, width_ + 1});
  const float* from = features.data() + begin * width_;
  for (float* to = result.data(); to < result.data() + result.size(); *to++ = kBiasFeature) {
    for (const double mean : mean_) *to++ = static_cast<float>((*from++ - mean) / scale_);
  }
  return result;
}

std::vector<float> Probe::point_of(const LinearHead& head) const {
  std::vector<float> point(classes_ * (width_ + 1));
  float* to = point.data();
  for (Index c = 0; c < head.bias.size(); ++c) {
    const std::span<const float> row = head.weight.values().subspan(c * width_, width_);
    for (const float weight : row) *to++ = static_cast<float>(weight * scale_);
    const double at_mean = std::inner_product(row.begin(), row.end(), mean_.begin(), 0.0);
    *to++ = static_cast<float>((head.bias.data()[c] + at_mean) / kBiasFeature);
  }
  return point;
}

LinearHead Probe::head_at(const std::vector<float>& point) const {
  LinearHead head{Tensor::uninitialized({classes_, width_}), Tensor::uninitialized({classes_})};
  const float* from = point.data();
  for (Index c = 0; c < classes_; ++c) {
    const std::span<float> row = head.weight.values().subspan(c * width_, width_);
    for (float& weight : row) weight = static_cast<float>(*from++ / scale_);
    const double at_mean = std::inner_product(row.begin(), row.end(), mean_.begin(), 0.0);
    head.bias.data()[c] = static_cast<float>(*from++ * kBiasFeature - at_mean);
  }
  return head;
}

void Probe::descend(std::vector<float>& point, double l2, double tolerance) const {
  std::vector<float> results(point.size() + images_);
  const auto images = static_cast<double>(images_);
  const auto evaluate = [&](std::span<const float> at, std::span<float> gradient) {
    poll_();
    evaluate_.run({classes_, width_ + 1}, at, results);
    double squares = 0;
    for (Index c = 0, i = 0; c < classes_; ++c) {
      for (Index column = 0; column <= width_; ++column, ++i) {
        const double penalised = column < width_ ? at[i] : 0;
        gradient[i] = static_cast<float>((results[i] + l2 * penalised) / images);
        squares += penalised * penalised;
      }
    }
    return std::accumulate(results.end() - images_, results.end(), l2 * squares / 2) / images;
  };
  // The bias has no penalty, so a strong one overstates the least curvature.
  minimize({evaluate, std::min(l2, 0.01) / images}, point, tolerance);
}

LinearHead Probe::solve(double l2, const LinearHead& start) const {
  std::vector<float> point = point_of(start);
  descend(point, l2, kFinalTolerance);
  return head_at(point);
}

Probe::Choice Probe::choose(const std::function<double(const LinearHead&)>& held_out_loss) const {
  std::vector<float> point = point_of({});
  Choice best{kStrongestPenalty};
  double least_loss = std::numeric_limits<double>::infinity();
  for (int i = 0, misses = 0; i < kPenalties && misses < 2; ++i) {
    const double l2 = kStrongestPenalty * std::pow(10, -0.5 * i);
    descend(point, l2, kPathTolerance);
    const LinearHead head = head_at(point);
    const double loss = held_out_loss(head);
    misses = loss < least_loss ? 0 : misses + 1;
    if (misses == 0) {
      least_loss = loss;
      best = {l2, head};
    }
  }
  return {best.l2, solve(best.l2, best.head)};
}

}  // namespace foveal
