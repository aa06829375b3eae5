#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <span>
#include <utility>

#include "foveal/tensor.h"

namespace foveal {

/// SplitMix64, started from a key such as {seed, epoch, image}. Making one costs nothing, so each piece of
/// work makes its own, and no draw depends on the work that went before.
class Random {
 public:
  using result_type = std::uint64_t;

  Random(std::initializer_list<std::uint64_t> key) {
    for (const std::uint64_t part : key) absorb(part);
  }

  /// Makes the key one part longer.
  void absorb(std::uint64_t part) { state_ = (*this)() ^ part; }

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return std::numeric_limits<result_type>::max(); }
  result_type operator()() {
    std::uint64_t x = state_ += 0x9E3779B97F4A7C15;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  double between(double low, double high) { return low + (high - low) * ((*this)() >> 11) * 0x1p-53; }
  bool chance(double probability) { return between(0, 1) < probability; }
  /// From 0 to count - 1.
  Index below(Index count) { return static_cast<Index>((*this)() % count); }

  /// Unlike std::shuffle, the same with every standard library.
  void shuffle(std::span<Index> items) {
    for (Index left = std::ssize(items); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace foveal
