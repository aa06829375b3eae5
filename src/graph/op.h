#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "foveal/value.h"

/// What a node can compute. Each op is pure and has one result, so state enters a graph as an input and
/// leaves it as an output. Shapes are the node's, and all values are dense and row-major; feature maps are
/// [batch, height, width, channels]. The functions in src/ops check shapes and make these nodes.
namespace foveal::op {

struct Input {
  int position = 0;
  auto operator<=>(const Input&) const = default;
};

/// One version of a parameter.
struct Constant {
  std::uint64_t version = 0;
  auto operator<=>(const Constant&) const = default;
};

/// The input's memory from a byte offset on, under another shape. No kernel runs.
struct View {
  std::size_t offset = 0;
  auto operator<=>(const View&) const = default;
};

struct Permute {
  std::vector<int> order;
  auto operator<=>(const Permute&) const = default;
};

struct Slice {
  int axis = 0;
  Index begin = 0;
  auto operator<=>(const Slice&) const = default;
};

struct Broadcast {
  auto operator<=>(const Broadcast&) const = default;
};

struct Concat {
  int axis = 0;
  auto operator<=>(const Concat&) const = default;
};

struct Unary {
  Function function = Function::identity;
  auto operator<=>(const Unary&) const = default;
};

/// then(a ∘ b), or then(a b + c), with broadcasting.
struct Arithmetic {
  enum Kind { add, subtract, multiply, divide, multiply_add };
  Kind kind = add;
  Function then = Function::identity;
  auto operator<=>(const Arithmetic&) const = default;
};

/// The sum or mean of each(x) over the axes [begin, end), which stay with size 1.
struct Sum {
  int begin = 0;
  int end = 0;
  bool mean = false;
  Function each = Function::identity;
  auto operator<=>(const Sum&) const = default;
};

struct Softmax {
  auto operator<=>(const Softmax&) const = default;
};

/// Inputs: x, gain, bias.
struct LayerNorm {
  float eps = 0;
  auto operator<=>(const LayerNorm&) const = default;
};

/// Inputs: q, k, v. Each is the columns of its input from `first_column` on, so all may lie in one matrix.
struct Attention {
  Index heads = 1;
  /// Of all heads together. The values' width is that of the result.
  Index key_width = 0;
  std::array<Index, 3> first_column{};
  auto operator<=>(const Attention&) const = default;
};

struct Pool {
  enum Kind { maximum, mean };
  Kind kind = maximum;
  Index kernel = 1;
  Index stride = 1;
  Index padding = 0;
  auto operator<=>(const Pool&) const = default;
};

/// A matrix product, which is a linear layer or a convolution, with all that can be fused around it:
///
///     activation((prologue(x) · weightᵀ + bias) × output_gate + residual)
///
/// The prologue is a LayerNorm for a linear layer, and × input_gate for a convolution.
struct Product {
  /// The inputs. All but the first two may be kNoNode. Gates are [batch, 1, 1, channels].
  enum Slot { x, weight, bias, residual, input_gate, output_gate, norm_gain, norm_bias, slot_count };

  /// The weight is [out, kernel_height, kernel_width, in / groups], where a linear layer's is [out, in].
  struct Window {
    Index kernel_height = 1;
    Index kernel_width = 1;
    Index stride = 1;
    Index padding = 0;
    Index groups = 1;
    auto operator<=>(const Window&) const = default;
  };

  std::optional<Window> window;
  float norm_eps = 0;
  Function activation = Function::identity;
  /// A convolution can also pool its result over height and width. That [batch, 1, 1, out] summary follows
  /// the result in memory, at summary_offset(), where a View picks it up.
  std::optional<Sum> summary;
  auto operator<=>(const Product&) const = default;
};

/// A Product's weight in a layout that only the back end that asked for it knows.
struct PackWeight {
  int precision = 32;
  Index groups = 1;
  auto operator<=>(const PackWeight&) const = default;
};

}  // namespace foveal::op

namespace foveal {

using Op = std::variant<op::Input, op::Constant, op::View, op::Permute, op::Slice, op::Broadcast, op::Concat,
                        op::Unary, op::Arithmetic, op::Sum, op::Softmax, op::LayerNorm, op::Attention,
                        op::Pool, op::Product, op::PackWeight>;

}  // namespace foveal
