#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace foveal {

/// A size or a position along an axis.
using Index = std::int64_t;
using Shape = std::vector<Index>;

/// The product of the sizes. Throws if one is negative or the product is too large to address.
Index element_count(const Shape& shape);

/// "[1, 3, 224, 224]".
std::string to_string(const Shape& shape);

/// Row-major float32 values in host memory. Copies share their values; clone() does not.
class Tensor {
 public:
  /// A tensor of shape [0].
  Tensor() = default;
  /// Copies `values`.
  Tensor(Shape shape, const std::vector<float>& values);

  static Tensor filled(Shape shape, float value);
  static Tensor uninitialized(Shape shape);
  /// Uses `data` in place and keeps it alive.
  static Tensor wrap(Shape shape, std::shared_ptr<float> data);
  /// The same seed gives the same values.
  static Tensor uniform(Shape shape, float low, float high, std::uint64_t seed);
  static Tensor normal(Shape shape, float deviation, std::uint64_t seed);

  const Shape& shape() const { return shape_; }
  Index size() const { return size_; }
  float* data() { return data_.get(); }
  const float* data() const { return data_.get(); }
  std::span<float> values() { return {data(), static_cast<std::size_t>(size_)}; }
  std::span<const float> values() const { return {data(), static_cast<std::size_t>(size_)}; }

  Tensor clone() const;
  /// The same values under another shape of the same size.
  Tensor reshaped(Shape shape) const;

 private:
  Shape shape_{0};
  Index size_ = 0;
  std::shared_ptr<float> data_;
};

}  // namespace foveal
