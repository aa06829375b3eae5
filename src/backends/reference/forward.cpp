#include <limits>

#include "backends/reference/evaluation.h"

namespace foveal::reference {
namespace {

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

void log_softmax(Row& row) {
  const double largest = std::ranges::max(row);
  double total = 0;
  for (const double x : row) total += std::exp(x - largest);
  for (double& x : row) x -= largest + std::log(total);
}

struct Forward : Evaluation {
  void operator()(const op::Permute& op) const {
    fill(node.shape, [&](const Shape& at) {
      Shape from(at.size());
      for (std::size_t axis = 0; axis < at.size(); ++axis) from[op.order[axis]] = at[axis];
      return read(0, from);
    });
  }

  void operator()(const op::Slice& op) const {
    fill(node.shape, [&](Shape at) {
      at[op.axis] += op.begin;
      return read(0, at);
    });
  }

  void operator()(const op::Broadcast&) const {
    fill(node.shape, [&](const Shape& at) { return read(0, at); });
  }

  void operator()(const op::Concat& op) const {
    fill(node.shape, [&](Shape at) {
      int slot = 0;
      while (at[op.axis] >= shape(slot)[op.axis]) at[op.axis] -= shape(slot++)[op.axis];
      return read(slot, at);
    });
  }

  void operator()(const op::Unary& op) const {
    fill(node.shape, [&](const Shape& at) { return apply(op.function, read(0, at)); });
  }

  void operator()(const op::Arithmetic& op) const {
    fill(node.shape, [&](const Shape& at) {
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

  void operator()(const op::Sum& op) const { sum(op, shape(0), launch.in(0), launch.out()); }

  void operator()(const op::Softmax& op) const { map_rows(launch.out(), op.log ? log_softmax : softmax); }

  void operator()(const op::LayerNorm& op) const {
    map_rows(launch.out(), [&](Row& row) { normalize(row, launch.in(1), launch.in(2), op.eps); });
  }

  void operator()(const op::Attention&) const {
    const AttentionSizes s = attention_sizes_of(graph, node);
    Row weights;
    fill({s.batch, s.queries, s.heads, s.value_width}, [&](const Shape& at) {
      if (at[3] == 0) weights = attention_weights(s, at[0], at[1], at[2]);
      double total = 0;
      for (Index key = 0; key < s.keys; ++key)
        total += weights[key] * *token(s, 2, at[0], key, at[2] * s.value_width + at[3]);
      return total;
    });
  }

  void operator()(const op::Pool& op) const {
    const Sliding s = sliding_of(graph, node);
    fill(node.shape, [&](const Shape& at) {
      double largest = -std::numeric_limits<double>::infinity();
      double total = 0;
      int count = 0;
      for_each_tap(s, at, [&](Index pixel, Index) {
        const double x = launch.in(0)[pixel * s.channels + at[3]];
        largest = std::isnan(x) ? x : std::max(largest, x);
        total += x;
        ++count;
      });
      return op.kind == op::Pool::maximum ? largest : total / count;
    });
  }

  void operator()(const op::Product& op) const {
    using enum op::Product::Slot;
    const Sliding s = sliding_of(graph, node);
    Row input(element_count(shape(x)));
    Index pixel = 0;
    map_rows(input.data(), [&](Row& row) {
      if (node.has(norm_gain)) normalize(row, launch.in(norm_gain), launch.in(norm_bias), op.norm_eps);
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
                     launch.in(weight) + channel * s.depth() + tap * group_in, group_in);
      });
      total *= optional(output_gate, at[0] * s.out_channels + channel, 1);
      return apply(op.activation, total + optional(residual, position++, 0));
    });
    if (op.summary) {
      sum(*op.summary, node.shape, launch.out(), launch.out(part_bytes(node.shape)));
    }
  }

  template <class Other>
  void operator()(const Other&) const {
    evaluate_training(*this);
  }
};

}  // namespace

void evaluate(const Evaluation& evaluation) { std::visit(Forward{evaluation}, evaluation.node.op); }

}  // namespace foveal::reference
