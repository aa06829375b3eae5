#include "backends/reference/backend.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/check.h"
#include "graph/geometry.h"
#include "runtime/host_backend.h"

namespace foveal::reference {
namespace {

using Row = std::vector<double>;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double apply(Function function, double x) {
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
    case Function::sqrt: return std::sqrt(x);
    case Function::abs: return std::abs(x);
    case Function::square: return x * x;
  }
  return x;
}

void softmax(Row& row) {
  const double largest = std::ranges::max(row);
  double total = 0;
  for (double& x : row) total += x = std::exp(x - largest);
  for (double& x : row) x /= total;
}

void normalize(Row& row, const float* gain, const float* bias, double eps) {
  const auto width = static_cast<double>(row.size());
  double mean = 0;
  double variance = 0;
  for (const double x : row) mean += x / width;
  for (const double x : row) variance += (x - mean) * (x - mean) / width;
  for (std::size_t i = 0; i < row.size(); ++i)
    row[i] = (row[i] - mean) / std::sqrt(variance + eps) * gain[i] + bias[i];
}

void sum(const op::Sum& op, const Shape& shape, const float* x, float* y) {
  const auto [outer, middle, inner] = around(shape, op.begin, op.end);
  for (Index o = 0; o < outer; ++o) {
    for (Index i = 0; i < inner; ++i) {
      double total = 0;
      for (Index m = 0; m < middle; ++m) total += apply(op.each, x[(o * middle + m) * inner + i]);
      y[o * inner + i] = static_cast<float>(op.mean ? total / static_cast<double>(middle) : total);
    }
  }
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

/// Computes one node, with one overload for each op.
class Evaluator {
 public:
  Evaluator(const Graph& graph, const Node& node, const Launch& launch)
      : graph_(graph), node_(node), launch_(launch) {}

  void operator()(const op::Permute& op) const {
    fill(node_.shape, [&](const Shape& at) {
      Shape from(at.size());
      for (std::size_t axis = 0; axis < at.size(); ++axis) from[op.order[axis]] = at[axis];
      return read(0, from);
    });
  }

  void operator()(const op::Slice& op) const {
    fill(node_.shape, [&](Shape at) {
      at[op.axis] += op.begin;
      return read(0, at);
    });
  }

  void operator()(const op::Broadcast&) const {
    fill(node_.shape, [&](const Shape& at) { return read(0, at); });
  }

  void operator()(const op::Concat& op) const {
    fill(node_.shape, [&](Shape at) {
      int slot = 0;
      while (at[op.axis] >= shape(slot)[op.axis]) at[op.axis] -= shape(slot++)[op.axis];
      return read(slot, at);
    });
  }

  void operator()(const op::Unary& op) const {
    fill(node_.shape, [&](const Shape& at) { return apply(op.function, read(0, at)); });
  }

  void operator()(const op::Arithmetic& op) const {
    fill(node_.shape, [&](const Shape& at) {
      const double a = read(0, at);
      const double b = read(1, at);
      switch (op.kind) {
        case op::Arithmetic::add: return apply(op.then, a + b);
        case op::Arithmetic::subtract: return apply(op.then, a - b);
        case op::Arithmetic::multiply: return apply(op.then, a * b);
        case op::Arithmetic::divide: return apply(op.then, a / b);
        case op::Arithmetic::multiply_add: break;
      }
      return apply(op.then, a * b + read(2, at));
    });
  }

  void operator()(const op::Sum& op) const { sum(op, shape(0), launch_.in(0), launch_.out()); }

  void operator()(const op::Softmax&) const { map_rows(launch_.out(), softmax); }

  void operator()(const op::LayerNorm& op) const {
    map_rows(launch_.out(), [&](Row& row) { normalize(row, launch_.in(1), launch_.in(2), op.eps); });
  }

  void operator()(const op::Attention&) const {
    const AttentionSizes s = attention_sizes_of(graph_, node_);
    const auto part = [&](int slot, Index image, Index token, Index column) {
      const Index row = image * shape(slot)[1] + token;
      return launch_.in(slot) + row * s.stride[slot] + s.first_column[slot] + column;
    };
    Row weights(s.keys);
    fill({s.batch, s.queries, s.heads, s.value_width}, [&](const Shape& at) {
      if (at[3] == 0) {
        const float* query = part(0, at[0], at[1], at[2] * s.key_width);
        for (Index key = 0; key < s.keys; ++key) {
          weights[key] =
              dot(query, part(1, at[0], key, at[2] * s.key_width), s.key_width) / std::sqrt(s.key_width);
        }
        softmax(weights);
      }
      double total = 0;
      for (Index key = 0; key < s.keys; ++key)
        total += weights[key] * *part(2, at[0], key, at[2] * s.value_width + at[3]);
      return total;
    });
  }

  void operator()(const op::Pool& op) const {
    const Sliding s = sliding_of(graph_, node_);
    fill(node_.shape, [&](const Shape& at) {
      double largest = -std::numeric_limits<double>::infinity();
      double total = 0;
      int count = 0;
      for_each_tap(s, at, [&](Index pixel, Index) {
        const double x = launch_.in(0)[pixel * s.channels + at[3]];
        largest = std::max(largest, x);
        total += x;
        ++count;
      });
      return op.kind == op::Pool::maximum ? largest : total / count;
    });
  }

  void operator()(const op::Product& op) const {
    using enum op::Product::Slot;
    const Sliding s = sliding_of(graph_, node_);
    Row input(element_count(shape(x)));
    Index pixel = 0;
    map_rows(input.data(), [&](Row& row) {
      if (node_.has(norm_gain)) normalize(row, launch_.in(norm_gain), launch_.in(norm_bias), op.norm_eps);
      const Index image = pixel++ / s.pixels();
      for (Index c = 0; c < s.channels; ++c) row[c] *= optional(input_gate, image * s.channels + c, 1);
    });

    const Index group_in = s.channels / s.window.groups;
    const Index group_out = s.out_channels / s.window.groups;
    Index position = 0;
    fill({s.batch, s.out_height, s.out_width, s.out_channels}, [&](const Shape& at) {
      const Index channel = at[3];
      double total = optional(bias, channel, 0);
      for_each_tap(s, at, [&](Index source, Index tap) {
        total += dot(&input[source * s.channels + channel / group_out * group_in],
                     launch_.in(weight) + channel * s.depth() + tap * group_in, group_in);
      });
      total *= optional(output_gate, at[0] * s.out_channels + channel, 1);
      return apply(op.activation, total + optional(residual, position++, 0));
    });
    if (op.summary) {
      sum(*op.summary, node_.shape, launch_.out(),
          launch_.out() + summary_offset(node_.shape) / sizeof(float));
    }
  }

  template <class Other>
  void operator()(const Other&) const {
    fail("the reference back end was given a node that it has no kernel for");
  }

 private:
  template <class A>
  static double dot(const A* a, const float* b, Index count) {
    double total = 0;
    for (Index i = 0; i < count; ++i) total += double{a[i]} * b[i];
    return total;
  }

  const Shape& shape(int slot) const { return graph_.input(node_, slot).shape; }

  double optional(int slot, Index position, double otherwise) const {
    return node_.has(slot) ? launch_.in(slot)[position] : otherwise;
  }

  /// An input's element, with broadcasting.
  double read(int slot, const Shape& at) const {
    Index position = 0;
    std::size_t axis = at.size() - shape(slot).size();
    for (const Index size : shape(slot)) position = position * size + at[axis++] % size;
    return launch_.in(slot)[position];
  }

  /// Writes element(coordinates) for each place of the result, in order.
  template <class Element>
  void fill(const Shape& sizes, const Element& element) const {
    Shape at(sizes.size());
    for (float& y : std::span(launch_.out(), element_count(sizes))) {
      y = static_cast<float>(element(at));
      for (auto axis = std::ssize(at) - 1; axis >= 0 && ++at[axis] == sizes[axis]; --axis) at[axis] = 0;
    }
  }

  /// Writes the rows of the first input as `change` leaves them.
  template <class T, class Change>
  void map_rows(T* to, const Change& change) const {
    const Index width = shape(0).back();
    for (Index first = 0; first < element_count(shape(0)); first += width) {
      Row row(launch_.in(0) + first, launch_.in(0) + first + width);
      change(row);
      std::ranges::copy(row, to + first);
    }
  }

  const Graph& graph_;
  const Node& node_;
  const Launch& launch_;
};

class ReferenceBackend final : public HostBackend {
 public:
  ReferenceBackend() : HostBackend(ThreadPool::shared(1)) {}

  Engine describe() const override { return {"reference", "float64"}; }

  Kernel compile(const Graph& graph, const Node& node) const override {
    Graph alone;  // The node after its inputs, since a kernel may not refer to its graph.
    Node copy = node;
    for (NodeId& input : copy.inputs) {
      if (input == kNoNode) continue;
      alone.nodes.push_back({.shape = graph[input].shape});
      input = alone.size() - 1;
    }
    return {[alone, copy](const Launch& launch) { std::visit(Evaluator(alone, copy, launch), copy.op); }};
  }
};

}  // namespace

std::shared_ptr<Backend> make_backend() { return std::make_shared<ReferenceBackend>(); }

}  // namespace foveal::reference
