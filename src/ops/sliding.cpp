// Ops that slide a window over a feature map. They work channels-last, between two permutes that the layout
// pass cancels against those of their neighbours.

#include "core/check.h"
#include "graph/trace.h"
#include "ops/ops.h"

namespace foveal {
namespace {

Value channels_last(Value x) { return x.permute({0, 2, 3, 1}); }
Value channels_first(Value x) { return x.permute({0, 3, 1, 2}); }

/// The channels-last shape of the result of sliding `window` over x.
Shape slide(std::string_view name, Value x, const op::Product::Window& window, Index channels,
            bool ceil_mode) {
  constexpr Index kLongestStep = Index{1} << 24;
  check(window.stride > 0 && window.stride <= kLongestStep && window.padding >= 0 &&
            window.padding <= kLongestStep,
        "{}: impossible stride {} or padding {}", name, window.stride, window.padding);
  const auto positions = [&](Index size, Index kernel) {
    const Index room = size + 2 * window.padding - kernel + (ceil_mode ? window.stride - 1 : 0);
    check(room >= 0, "{}: a {}x{} window with padding {} does not fit an input of shape {}", name,
          window.kernel_height, window.kernel_width, window.padding, to_string(x.shape()));
    const Index last = room / window.stride;
    return ceil_mode && last * window.stride >= size + window.padding ? last : last + 1;
  };
  return {x.size(0), positions(x.size(2), window.kernel_height), positions(x.size(3), window.kernel_width),
          channels};
}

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

Value conv2d(Value x, Value weight, std::optional<Value> bias, const ConvOptions& options) {
  expect_rank("conv2d", "a weight", weight, 4, "[out, in / groups, kernel height, kernel width]");
  const Index out = weight.size(0);
  check(options.groups > 0 && out % options.groups == 0, "conv2d: {} groups do not divide {} output channels",
        options.groups, out);
  const Index in = weight.size(1) * options.groups;
  check(x.rank() == 4 && x.size(1) == in,
        "conv2d: expected an input of shape [batch, {}, height, width], got {}", in, to_string(x.shape()));
  if (bias) expect_shape("conv2d", "a bias", *bias, {out});

  const op::Product::Window window{weight.size(2), weight.size(3), options.stride, options.padding,
                                   options.groups};
  std::vector<std::optional<Value>> inputs{channels_last(x), channels_last(weight), bias};
  inputs.resize(op::Product::slot_count);
  return channels_first(emit(op::Product{.window = window}, inputs, slide("conv2d", x, window, out, false)));
}

Value max_pool2d(Value x, const PoolOptions& options) {
  return pool("max_pool2d", op::Pool::maximum, x, options);
}

Value avg_pool2d(Value x, const PoolOptions& options) {
  return pool("avg_pool2d", op::Pool::mean, x, options);
}

}  // namespace foveal
