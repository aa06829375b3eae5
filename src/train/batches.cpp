#include "train/batches.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/arithmetic.h"
#include "core/check.h"
#include "core/rows.h"
#include "core/thread_pool.h"
#include "image/taps.h"

namespace foveal {
namespace {

/// Keeps the draws for one purpose apart from those for another.
enum class Purpose : std::uint64_t { order = 1, augmentation, mixing };

Random random_for(Purpose purpose, std::uint64_t seed, std::uint64_t epoch, std::uint64_t item = 0) {
  return {seed, static_cast<std::uint64_t>(purpose), epoch, item};
}

double draw_beta(double alpha, Random& random) {
  std::gamma_distribution<double> gamma(alpha);
  const double first = gamma(random);
  const double total = first + gamma(random);
  // Both underflow if α is tiny, and then one picture takes all.
  return total > 0 ? first / total : 1;
}

/// A span of `fraction` of an axis around a random centre, less what falls outside.
Range random_range(Index length, double fraction, Random& random) {
  const Index size = std::llround(length * fraction);
  const Index begin = random.below(length) - size / 2;
  return {std::max<Index>(begin, 0), std::min(begin + size, length)};
}

/// How each picture of a batch is combined with its partner.
class Mix {
 public:
  Mix(const BatchOptions& options, const Shape& shape, Random random) {
    if (options.mixup + options.cutmix == 0 || !random.chance(options.mix_probability)) return;
    cuts_ = options.mixup == 0 || (options.cutmix > 0 && random.chance(0.5));
    taken_ = 1 - draw_beta(cuts_ ? options.cutmix : options.mixup, random);
    if (!cuts_) return;
    size_ = {shape[2], shape[3]};
    rows_ = random_range(size_.height, std::sqrt(taken_), random);
    columns_ = random_range(size_.width, std::sqrt(taken_), random);
    taken_ = static_cast<double>(rows_.size() * columns_.size()) / (size_.height * size_.width);
  }

  /// The share of a picture that comes from its partner.
  double taken() const { return taken_; }

  void apply(std::span<float> a, std::span<float> b) const { cuts_ ? exchange_box(a, b) : blend(a, b); }

 private:
  void blend(std::span<float> a, std::span<float> b) const {
    const float share = taken_;
    for (std::size_t i = 0; i < a.size(); ++i) {
      const float step = share * (b[i] - a[i]);
      a[i] += step;
      b[i] -= step;
    }
  }

  void exchange_box(std::span<float> a, std::span<float> b) const {
    for (Index plane = 0; plane < std::ssize(a); plane += size_.height * size_.width) {
      for (Index y = rows_.begin; y < rows_.end; ++y) {
        const Index start = plane + y * size_.width + columns_.begin;
        std::ranges::swap_ranges(a.subspan(start, columns_.size()), b.subspan(start));
      }
    }
  }

  Size size_;
  double taken_ = 0;
  bool cuts_ = false;
  Range rows_;
  Range columns_;
};

}  // namespace

Batches::Batches(const Dataset& dataset, const BatchOptions& options)
    : dataset_(dataset), options_(options), targets_(dataset, options.targets) {
  check(options.size >= 1, "the batch size must be at least 1, not {}", options.size);
  for (const double alpha : {options.mixup, options.cutmix}) {
    check(std::isfinite(alpha) && alpha >= 0, "mixup and CutMix must be 0 or more, not {}", alpha);
  }
  check(options.mix_probability >= 0 && options.mix_probability <= 1,
        "the probability of mixing must be from 0 to 1, not {}", options.mix_probability);
}

Index Batches::per_epoch() const { return divide_up(std::ssize(dataset_.training()), options_.size); }

std::span<const Index> Batches::order(Index epoch) {
  if (epoch != ordered_epoch_) {
    order_.assign(dataset_.training().begin(), dataset_.training().end());
    random_for(Purpose::order, options_.seed, epoch).shuffle(order_);
    ordered_epoch_ = epoch;
  }
  return order_;
}

Index Batches::size_of(Index number) const {
  return std::min(options_.size, std::ssize(dataset_.training()) - number * options_.size);
}

Batch Batches::get(Index epoch, Index number, Rows rows) {
  check(epoch >= 0 && number >= 0 && number < per_epoch(),
        "there is no batch {} in epoch {}: an epoch has {}", number, epoch, per_epoch());
  const Index size = size_of(number);
  const std::span<const Index> images = order(epoch).subspan(number * options_.size, size);
  Batch batch{Tensor::uninitialized(dataset_.input_shape(rows.size())),
              Tensor::filled({rows.size(), std::ssize(dataset_.classes())}, 0),
              {images.begin() + rows.begin, images.begin() + rows.end}};
  const Mix mix(options_, batch.input.shape(), random_for(Purpose::mixing, options_.seed, epoch, number));
  const auto draw = [&](Index row, std::span<float> pixels) {
    dataset_.augmented_pixels(images[row],
                              random_for(Purpose::augmentation, options_.seed, epoch, images[row]), pixels);
  };

  dataset_.pool().for_each(rows.size(), [&](Index i, int) {
    const Index row = rows.begin + i;
    draw(row, row_in(batch.input, i));
    targets_.add(dataset_.examples()[images[row]].labels, 1 - mix.taken(), row_in(batch.targets, i));
    targets_.add(dataset_.examples()[images[size - 1 - row]].labels, mix.taken(), row_in(batch.targets, i));
  });
  if (mix.taken() == 0) return batch;
  dataset_.pool().for_each(rows.size(), [&](Index i, int) {
    const Index row = rows.begin + i;
    const Index partner = size - 1 - row;
    if (partner < rows.begin || partner >= rows.end) {
      Tensor absent = Tensor::uninitialized(dataset_.input_shape(1));
      draw(partner, absent.values());
      mix.apply(row_in(batch.input, i), absent.values());
    } else if (row < partner) {
      mix.apply(row_in(batch.input, i), row_in(batch.input, partner - rows.begin));
    }
  });
  return batch;
}

}  // namespace foveal
