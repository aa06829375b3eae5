#include "foveal/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <random>
#include <utility>

#include "core/check.h"
#include "core/memory.h"

namespace foveal {
namespace {

template <class Distribution>
Tensor sample(Shape shape, Distribution distribution, std::uint64_t seed) {
  Tensor tensor = Tensor::uninitialized(std::move(shape));
  std::mt19937_64 generator(seed);
  for (float& value : tensor.values()) value = distribution(generator);
  return tensor;
}

}  // namespace

Index element_count(const Shape& shape) {
  constexpr Index kLimit = Index{1} << 48;  // Leaves room to count bytes, and to add such counts.
  Index count = 1;
  for (const Index size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > kLimit) {
      fail("impossible shape {}", to_string(shape));
    }
  }
  return count;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

Tensor::Tensor(Shape shape, const std::vector<float>& values) : Tensor(uninitialized(std::move(shape))) {
  if (std::ssize(values) != size_) {
    fail("a tensor of shape {} takes {} values, got {}", to_string(shape_), size_, values.size());
  }
  std::ranges::copy(values, data());
}

Tensor Tensor::filled(Shape shape, float value) {
  Tensor tensor = uninitialized(std::move(shape));
  std::ranges::fill(tensor.values(), value);
  return tensor;
}

Tensor Tensor::uninitialized(Shape shape) {
  const auto memory = allocate_briefly(element_count(shape) * sizeof(float));
  return wrap(std::move(shape), std::reinterpret_pointer_cast<float>(memory));
}

Tensor Tensor::wrap(Shape shape, std::shared_ptr<float> data) {
  Tensor tensor;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = std::move(data);
  return tensor;
}

Tensor Tensor::uniform(Shape shape, float low, float high, std::uint64_t seed) {
  return sample(std::move(shape), std::uniform_real_distribution<float>(low, high), seed);
}

Tensor Tensor::normal(Shape shape, float deviation, std::uint64_t seed) {
  if (deviation == 0) return filled(std::move(shape), 0);
  return sample(std::move(shape), std::normal_distribution<float>(0, deviation), seed);
}

Tensor Tensor::clone() const {
  Tensor copy = uninitialized(shape_);
  std::ranges::copy(values(), copy.data());
  return copy;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) fail("cannot reshape {} to {}", to_string(shape_), to_string(shape));
  return wrap(std::move(shape), data_);
}

}  // namespace foveal
