#include "core/check.h"
#include "ops/feature_maps.h"
#include "ops/gradient.h"
#include "ops/ops.h"

namespace foveal {
namespace {

Value pool(std::string_view name, op::Pool::Kind kind, Value x, const PoolOptions& options) {
  const auto [kernel, stride, padding, ceil_mode] = options;
  expect_rank(name, "an input", x, 4, "[batch, channels, height, width]");
  check(kernel > 0 && padding <= kernel / 2,
        "{}: expected a positive kernel and at most half as much padding, got {} and {}", name, kernel,
        padding);
  const Shape shape = slide(name, x, {kernel, kernel, stride, padding}, x.size(1), ceil_mode);
  return channels_first(emit(op::Pool{kind, kernel, stride, padding}, {channels_last(x)}, shape));
}

}  // namespace

Value max_pool2d(Value x, const PoolOptions& options) {
  return pool("max_pool2d", op::Pool::maximum, x, options);
}

Value avg_pool2d(Value x, const PoolOptions& options) {
  return pool("avg_pool2d", op::Pool::mean, x, options);
}

void backward(const op::Pool& op, const Backward& b) {
  b.give(0, emit(op::PoolGradient{op}, {b.input(0), b.dy()}, b.input(0).shape()));
}

}  // namespace foveal
