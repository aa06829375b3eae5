#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "foveal/parameter.h"
#include "foveal/tensor.h"

namespace foveal {

/// The element-wise functions.
enum class Function {
  identity,
  relu,
  gelu,        ///< x Φ(x), by erf
  gelu_tanh,   ///< the tanh approximation of gelu
  quick_gelu,  ///< x sigmoid(1.702 x)
  silu,        ///< x sigmoid(x)
  sigmoid,
  tanh,
  softplus,  ///< log(1 + exp(x))
  sqrt,
  abs,
  square,
};

/// A tensor that is not computed yet. Operations on it check their shapes and record themselves, and a
/// Program later runs the record. A Value is valid only during the trace that made it.
///
/// Negative axes count from the end, and arithmetic broadcasts as in NumPy.
class Value {
 public:
  /// Parameters and scalars convert implicitly, so that `x * gain + 1` reads as it should.
  Value(const Parameter& parameter);
  Value(float scalar);

  const Shape& shape() const;
  int rank() const;
  Index size(int axis) const;

  /// One size may be -1, which stands for whatever remains.
  Value reshape(Shape shape) const;
  /// Axis i of the result is axis order[i] of this value.
  Value permute(const std::vector<int>& order) const;
  /// Positions [begin, end) along an axis.
  Value slice(int axis, Index begin, Index end) const;
  /// One position along an axis, which is dropped.
  Value select(int axis, Index position) const;
  Value broadcast_to(const Shape& shape) const;

  Value sum(const std::vector<int>& axes, bool keep_axes = false) const;
  Value mean(const std::vector<int>& axes, bool keep_axes = false) const;
  /// Along the last axis.
  Value softmax() const;
  Value log_softmax() const;

  Value apply(Function function) const;
  Value relu() const { return apply(Function::relu); }
  Value gelu() const { return apply(Function::gelu); }
  Value silu() const { return apply(Function::silu); }
  Value sigmoid() const { return apply(Function::sigmoid); }
  Value tanh() const { return apply(Function::tanh); }
  Value sqrt() const { return apply(Function::sqrt); }
  Value abs() const { return apply(Function::abs); }
  Value square() const { return apply(Function::square); }

 private:
  friend class Trace;
  Value(std::uint32_t trace, int node) : trace_(trace), node_(node) {}

  std::uint32_t trace_;
  int node_;
};

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);

Value concat(const std::vector<Value>& parts, int axis);

/// x [..., in] times the transpose of weight [out, in], plus bias [out].
Value linear(Value x, Value weight, std::optional<Value> bias = {});

/// Normalises the last axis, then applies gain and bias, which are as wide as it.
Value layer_norm(Value x, Value gain, Value bias, float eps);

/// Normalises each channel of x [batch, channels, height, width] by a mean and a variance, then applies gain
/// and bias; all four are [channels]. While a Trainer trains that mean and variance, the batch's own take
/// their place, and move them by `momentum`.
Value batch_norm(Value x, Value gain, Value bias, Value mean, Value variance, float eps,
                 float momentum = 0.1F);

/// In training, zeroes this share of the elements and scales the rest up to match. Otherwise x itself.
Value dropout(Value x, float rate);
/// Stochastic depth: the same for whole samples of a residual branch.
Value drop_path(Value branch, float rate);

/// softmax(Q Kᵀ / √(key width / heads)) V for each head, with the heads side by side along the width:
/// q [batch, queries, key width], k [batch, keys, key width] and v [batch, keys, value width] give
/// [batch, queries, value width].
Value attention(Value q, Value k, Value v, Index heads);

struct ConvOptions {
  Index stride = 1;
  Index padding = 0;
  Index groups = 1;
};

/// x [batch, in, height, width] with weight [out, in / groups, kernel height, kernel width] and bias [out].
Value conv2d(Value x, Value weight, std::optional<Value> bias = {}, const ConvOptions& options = {});

struct PoolOptions {
  Index kernel = 2;
  Index stride = kernel;
  Index padding = 0;
  /// Keeps a last window that hangs over the edge.
  bool ceil_mode = false;
};

/// Over x [batch, channels, height, width]. Padding takes no part in the maximum or the mean.
Value max_pool2d(Value x, const PoolOptions& options);
Value avg_pool2d(Value x, const PoolOptions& options);

}  // namespace foveal
