#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <vector>

#include "graph/geometry.h"
#include "runtime/backend.h"

namespace foveal::reference {

using Row = std::vector<double>;

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

inline double apply(Function function, double x) {
  switch (function) {
    case Function::identity: break;
    case Function::relu: return x < 0 ? 0 : x;
    case Function::gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Function::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Function::quick_gelu: return x * sigmoid(1.702 * x);
    case Function::silu: return x * sigmoid(x);
    case Function::sigmoid: return sigmoid(x);
    case Function::tanh: return std::tanh(x);
    case Function::softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case Function::sqrt: return std::sqrt(x);
    case Function::abs: return std::abs(x);
    case Function::square: return x * x;
  }
  return x;
}

inline void softmax(Row& row) {
  const double largest = std::ranges::max(row);
  double total = 0;
  for (double& x : row) total += x = std::exp(x - largest);
  for (double& x : row) x /= total;
}

inline void normalize(Row& row, const float* gain, const float* bias, double eps) {
  const auto width = static_cast<double>(row.size());
  double mean = 0;
  double variance = 0;
  for (const double x : row) mean += x / width;
  for (const double x : row) variance += (x - mean) * (x - mean) / width;
  for (std::size_t i = 0; i < row.size(); ++i)
    row[i] = (row[i] - mean) / std::sqrt(variance + eps) * gain[i] + bias[i];
}

/// Calls visit(pixel, tap) for the input pixels under one window, leaving the padding out.
template <class Visit>
void for_each_tap(const Sliding& s, const Shape& at, const Visit& visit) {
  for (Index i = 0; i < s.window.kernel_height; ++i) {
    for (Index j = 0; j < s.window.kernel_width; ++j) {
      const Index row = at[1] * s.window.stride - s.window.padding + i;
      const Index column = at[2] * s.window.stride - s.window.padding + j;
      if (row < 0 || row >= s.height || column < 0 || column >= s.width) continue;
      visit((at[0] * s.height + row) * s.width + column, i * s.window.kernel_width + j);
    }
  }
}

/// One run of one node, with the means to read its inputs and write its result.
struct Evaluation {
  const Graph& graph;
  const Node& node;
  const Launch& launch;

  template <class A>
  static double dot(const A* a, const float* b, Index count) {
    double total = 0;
    for (Index i = 0; i < count; ++i) total += double{a[i]} * b[i];
    return total;
  }

  const Shape& shape(int slot) const { return graph.input(node, slot).shape; }

  double optional(int slot, Index position, double otherwise) const {
    return node.has(slot) ? launch.in(slot)[position] : otherwise;
  }

  /// An input's element, with broadcasting.
  double read(int slot, const Shape& at) const {
    Index position = 0;
    std::size_t axis = at.size() - shape(slot).size();
    for (const Index size : shape(slot)) position = position * size + std::min(at[axis++], size - 1);
    return launch.in(slot)[position];
  }

  /// Writes element(coordinates) for each place of the result, in order.
  template <class Element>
  void fill(const Shape& sizes, const Element& element) const {
    Shape at(sizes.size());
    for (float& y : std::span(launch.out(), element_count(sizes))) {
      y = static_cast<float>(element(at));
      for (auto axis = std::ssize(at) - 1; axis >= 0 && ++at[axis] == sizes[axis]; --axis) at[axis] = 0;
    }
  }

  /// Writes the rows of the first input as `change` leaves them.
  template <class T, class Change>
  void map_rows(T* to, const Change& change) const {
    const Index width = shape(0).back();
    for (Index first = 0; first < element_count(shape(0)); first += width) {
      Row row(launch.in(0) + first, launch.in(0) + first + width);
      change(row);
      std::ranges::copy(row, to + first);
    }
  }

  /// A token's query, key or value, from a column on.
  const float* token(const AttentionSizes& s, int slot, Index image, Index position, Index column) const {
    return launch.in(slot) + (image * shape(slot)[1] + position) * s.stride[slot] + s.first_column[slot] +
           column;
  }

  /// What one query of one head gives each key.
  Row attention_weights(const AttentionSizes& s, Index image, Index query, Index head) const {
    Row weights(s.keys);
    for (Index key = 0; key < s.keys; ++key) {
      weights[key] = dot(token(s, 0, image, query, head * s.key_width),
                         token(s, 1, image, key, head * s.key_width), s.key_width) /
                     std::sqrt(s.key_width);
    }
    softmax(weights);
    return weights;
  }
};

void evaluate(const Evaluation& evaluation);
/// The part of evaluate() for the ops that only training has.
void evaluate_training(const Evaluation& evaluation);

}  // namespace foveal::reference
