#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "foveal/tensor.h"

namespace foveal {

/// A tensor that a layer owns: a weight, or a statistic such as BatchNorm's. Copies refer to the same one.
///
/// Values are produced on demand. Opening a checkpoint therefore never pays for random initialisation, and
/// a weight is in memory only for as long as it takes to pack it.
class Parameter {
 public:
  /// Returns the same values on every call, from any thread.
  using Loader = std::function<Tensor()>;

  /// One assignment of values. Programs compare these to notice a change.
  struct Version {
    std::uint64_t id;
    Loader load;
  };

  Parameter(Shape shape, Loader load);
  /// Copies `values`.
  explicit Parameter(const Tensor& values);

  static Parameter filled(const Shape& shape, float value);
  /// Random parameters take successive seeds from manual_seed().
  static Parameter uniform(const Shape& shape, float bound);
  static Parameter normal(const Shape& shape, float deviation);

  const Shape& shape() const;
  /// Whether both refer to the same parameter.
  bool operator==(const Parameter&) const = default;

  /// A copy of the current values.
  Tensor values() const;
  std::shared_ptr<const Version> version() const;

  /// Each replaces the values, keeping the shape. Not safe while another thread runs the layer.
  void assign(const Tensor& values);
  void assign(Loader load);
  /// Takes the other parameter's current values without copying or loading them.
  void assign(const Parameter& other);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Seeds the parameters of the layers that this thread builds next. The seed starts at 0.
void manual_seed(std::uint64_t seed);

}  // namespace foveal
