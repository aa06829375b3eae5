#include "core/check.h"
#include "ops/feature_maps.h"
#include "ops/gradient.h"
#include "ops/ops.h"

namespace foveal {
namespace {

using op::Product;

Value product(const std::optional<Product::Window>& window, Value x, Value weight, std::optional<Value> bias,
              Shape shape) {
  std::vector<std::optional<Value>> inputs{x, weight, bias};
  inputs.resize(Product::slot_count);
  return emit(Product{.window = window}, inputs, std::move(shape));
}

/// The gradient of a convolution's input is a convolution too: of dy, with the stride's gaps filled by zeros,
/// by the weight turned half round, with its input and output channels swapped.
Value input_gradient(const Product::Window& window, Value dy, Value weight, const Shape& shape) {
  const auto [height, width, stride, padding, groups] = window;
  Value turned = weight.reshape({groups, weight.size(0) / groups, height * width, -1}).permute({0, 3, 2, 1});
  if (height * width > 1) turned = emit(op::Reverse{2}, {turned}, turned.shape());
  turned = turned.reshape({shape[3], height, width, -1});

  const auto convolve = [&](Value x, Index pad, const Shape& result) {
    return product(Product::Window{height, width, 1, pad, groups}, x, turned, {}, result);
  };
  if (stride == 1 && height == width && padding < height) return convolve(dy, height - 1 - padding, shape);
  if (height * width == 1) {  // Spreading afterwards saves multiplying the zeros.
    const Value dense = convolve(dy, 0, {shape[0], dy.size(1), dy.size(2), shape[3]});
    return emit(op::Spread{-padding, -padding, stride}, {dense}, shape);
  }
  const op::Spread spread{height - 1 - padding, width - 1 - padding, stride};
  return convolve(emit(spread, {dy}, {shape[0], shape[1] + height - 1, shape[2] + width - 1, dy.size(3)}), 0,
                  shape);
}

}  // namespace

Value linear(Value x, Value weight, std::optional<Value> bias) {
  expect_rank("linear", "a weight", weight, 2, "[out, in]");
  check(x.rank() > 0 && x.size(-1) == weight.size(1), "linear: expected an input of shape [..., {}], got {}",
        weight.size(1), to_string(x.shape()));
  if (bias) expect_shape("linear", "a bias", *bias, {weight.size(0)});
  Shape shape = x.shape();
  shape.back() = weight.size(0);
  return product({}, x, weight, bias, shape);
}

Value conv2d(Value x, Value weight, std::optional<Value> bias, const ConvOptions& options) {
  expect_rank("conv2d", "a weight", weight, 4, "[out, in / groups, kernel height, kernel width]");
  const Index out = weight.size(0);
  check(options.groups > 0 && out % options.groups == 0, "conv2d: {} groups do not divide {} output channels",
        options.groups, out);
  const Index in = weight.size(1) * options.groups;
  check(x.rank() == 4 && x.size(1) == in,
        "conv2d: expected an input of shape [batch, {}, height, width], got {}", in, to_string(x.shape()));
  if (bias) expect_shape("conv2d", "a bias", *bias, {out});

  const Product::Window window{weight.size(2), weight.size(3), options.stride, options.padding,
                               options.groups};
  const Shape shape = slide("conv2d", x, window, out, false);
  return channels_first(product(window, channels_last(x), channels_last(weight), bias, shape));
}

void backward(const Product& op, const Backward& b) {
  const Value x = b.input(Product::x);
  const Value weight = b.input(Product::weight);
  if (b.node().has(Product::bias)) b.give_unbroadcast(Product::bias, b.dy());
  b.give(Product::weight, emit(op::WeightGradient{op.window}, {x, b.dy()}, weight.shape()));
  b.give(Product::x, op.window ? input_gradient(*op.window, b.dy(), weight, x.shape())
                               : linear(b.dy(), weight.permute({1, 0})));
}

}  // namespace foveal
