#include "foveal/parameter.h"

#include <atomic>
#include <random>
#include <utility>

#include "core/check.h"

namespace foveal {
namespace {

std::mt19937_64& seeds() {
  thread_local std::mt19937_64 generator(0);
  return generator;
}

void check_shape(const Shape& expected, const Shape& actual) {
  if (expected != actual) {
    fail("a parameter of shape {} cannot take values of shape {}", to_string(expected), to_string(actual));
  }
}

}  // namespace

struct Parameter::State {
  Shape shape;
  std::shared_ptr<const Version> version;
};

Parameter::Parameter(Shape shape, Loader load) : state_(std::make_shared<State>()) {
  check(element_count(shape) > 0, "a parameter cannot have the empty shape {}", to_string(shape));
  state_->shape = std::move(shape);
  assign(std::move(load));
}

Parameter::Parameter(const Tensor& values)
    : Parameter(values.shape(), [copy = values.clone()] { return copy; }) {}

Parameter Parameter::filled(const Shape& shape, float value) {
  return {shape, [=] { return Tensor::filled(shape, value); }};
}

Parameter Parameter::uniform(const Shape& shape, float bound) {
  return {shape, [=, seed = seeds()()] { return Tensor::uniform(shape, -bound, bound, seed); }};
}

Parameter Parameter::normal(const Shape& shape, float deviation) {
  return {shape, [=, seed = seeds()()] { return Tensor::normal(shape, deviation, seed); }};
}

const Shape& Parameter::shape() const { return state_->shape; }

Tensor Parameter::values() const { return state_->version->load().clone(); }

std::shared_ptr<const Parameter::Version> Parameter::version() const { return state_->version; }

void Parameter::assign(const Tensor& values) { assign(Parameter(values)); }

void Parameter::assign(Loader load) {
  static std::atomic<std::uint64_t> next_id = 0;
  auto checked = [shape = shape(), load = std::move(load)] {
    Tensor values = load();
    check_shape(shape, values.shape());
    return values;
  };
  state_->version = std::make_shared<const Version>(Version{next_id++, std::move(checked)});
}

void Parameter::assign(const Parameter& other) {
  check_shape(shape(), other.shape());
  state_->version = other.version();
}

void manual_seed(std::uint64_t seed) { seeds().seed(seed); }

}  // namespace foveal
