#include "backends/cases.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <cmath>
#include <cstdlib>

#include "core/check.h"
#include "ops/gradient.h"
#include "passes/rewrite.h"
#include "support/random_layers.h"
#include "support/run_graph.h"

namespace foveal::test {
namespace {

/// Tells dropout's seed, which has no gradient, from the parameters.
const Shape kSeedShape{3, 1, 1, 1, 1};

class Table {
 public:
  void add(std::string name, const std::vector<Shape>& shapes,
           const std::function<Values(const Values&)>& function) {
    manual_seed(cases.size());
    cases.push_back({std::move(name), trace(shapes, function)});
  }
  void add(std::string name, const Shape& shape, const std::function<Value(Value)>& function) {
    add(std::move(name), std::vector<Shape>{shape}, [&](const Values& x) { return Values{function(x[0])}; });
  }

  std::vector<Case> cases;
};

void add_movement(Table& table) {
  table.add("identity", {3, 5}, [](Value x) { return x; });
  table.add("reshape", {3, 5, 4}, [](Value x) { return x.relu().reshape({-1, 6}); });
  table.add("transpose", {2, 131, 77}, [](Value x) { return x.permute({0, 2, 1}); });
  table.add("filter_layouts", {70, 3, 3, 83},
            [](Value x) { return x.permute({3, 1, 2, 0}).abs().permute({0, 3, 1, 2}).reshape({83, -1}); });
  table.add("far_transpose", {70, 9, 83}, [](Value x) { return x.permute({2, 1, 0}); });
  table.add("patchify", {2, 3, 12, 8},
            [](Value x) { return x.reshape({2, 3, 3, 4, 2, 4}).permute({0, 2, 4, 1, 3, 5}); });
  table.add("slices", {4, 9, 35}, [](Value x) { return x.slice(0, 1, 4).slice(2, 3, 30).select(1, -2); });
  table.add("slice_one_column", {50, 7}, [](Value x) { return x.select(1, 4); });
  table.add("broadcast", {5, 1, 3, 1}, [](Value x) { return x.broadcast_to({2, 5, 4, 3, 19}); });
  for (const int axis : {0, 1, 2}) {
    table.add(fmt::format("concat_{}", axis), {3, 4, 5},
              [=](Value x) { return concat({x.abs(), x.slice(axis, 1, 3), x}, axis); });
  }
  table.add("several_outputs", {{4, 6}, {6}}, [](const Values& x) {
    const Value sum = x[0] + x[1];
    return Values{sum, sum.reshape({24}), x[1], gain({3}), sum.relu()};
  });
}

void add_elementwise(Table& table) {
  for (int i = 1; i <= static_cast<int>(Function::square); ++i) {
    const auto function = static_cast<Function>(i);
    for (const int scale : {-10, 2, 6}) {
      table.add(fmt::format("function_{}_range_{}", i, scale + 10), {3, 7001}, [=](Value x) {
        return ((function == Function::sqrt ? x.square() + 0.1F : x) * std::exp2f(static_cast<float>(scale)))
            .apply(function);
      });
    }
  }
  const std::vector<std::vector<Shape>> pairs{{{2, 9, 37}, {2, 9, 37}},     {{2, 9, 37}, {37}},
                                              {{2, 1, 37}, {9, 1}},         {{}, {20000}},
                                              {{3, 5, 7, 7}, {3, 5, 1, 1}}, {{1}, {1, 1}}};
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    table.add(fmt::format("arithmetic_{}", i), pairs[i], [](const Values& x) {
      return Values{x[0] + x[1], x[1] - x[0], x[0] / (x[1].abs() + 1), (x[0] * x[1] + x[1]).silu()};
    });
  }
}

void add_reductions(Table& table) {
  table.add("sums", std::vector<Shape>{{3, 21, 5, 37}}, [](const Values& x) {
    return Values{x[0].sum({0}), x[0].mean({1, 2}, true), x[0].abs().sum({-1}), x[0].square().mean({0, 2, 3}),
                  x[0].abs().sum({0, 1, 2, 3})};
  });
  table.add("long_sums", std::vector<Shape>{{40000, 3}},
            [](const Values& x) { return Values{x[0].square().sum({0}), x[0].abs().mean({0, 1})}; });
  table.add("wide_sum", {3, 700}, [](Value x) { return x.sum({0}); });
  for (const Index width : {1, 7, 64, 1000}) {
    table.add(fmt::format("softmax_{}", width), {2, 11, width}, [](Value x) { return (x * 8).softmax(); });
    table.add(fmt::format("log_softmax_{}", width), {2, 11, width},
              [](Value x) { return (x * 8).log_softmax(); });
    table.add(fmt::format("layer_norm_{}", width), {2, 11, width}, [](Value x) { return norm(x + 5); });
  }
  for (const PoolOptions& options :
       std::vector<PoolOptions>{{3, 2, 1}, {2, 2, 0, true}, {3, 2, 1, true}, {1, 3}}) {
    table.add(
        fmt::format("pool_{}_{}_{}_{}", options.kernel, options.stride, options.padding, options.ceil_mode),
        std::vector<Shape>{{2, 19, 9, 12}},
        [=](const Values& x) { return Values{max_pool2d(x[0], options), avg_pool2d(x[0], options)}; });
  }
}

void add_linear(Table& table) {
  const std::vector<Shape> sizes{{1, 1, 1},   {1, 300, 70},  {2, 7, 3},     {3, 16, 24},   {4, 5, 40},
                                 {5, 64, 56}, {13, 33, 129}, {197, 96, 80}, {7, 3073, 17}, {3300, 9, 20}};
  for (const Shape& size : sizes) {
    table.add(fmt::format("linear_{}x{}x{}", size[0], size[1], size[2]), {size[0], size[1]},
              [&](Value x) { return dense(x, size[2]); });
  }
  table.add("linear_of_a_vector", {21}, [](Value x) { return linear(x, weight({5, 21})); });
  table.add("linear_of_live_weights", {{9, 30}, {21, 30}, {21}},
            [](const Values& x) { return Values{linear(x[0], x[1], x[2])}; });
  table.add("linear_of_aligned_operands", {12, 2000},
            [](Value x) { return linear(x.abs() + 3, x.abs() + 3); });
  table.add("linear_of_one_spike", {12, 40},
            [](Value x) { return dense(concat({x, x.slice(1, 0, 1) * 1e4F}, 1), 9); });
  table.add("linear_of_zeros", {3, 20}, [](Value x) { return dense(x * 0, 9); });
  table.add("linear_of_tiny_values", {3, 20}, [](Value x) { return linear(x * 1e-9F, weight({9, 20})); });
  table.add("linear_on_constants", {5, 12}, [](Value x) { return x + dense(norm(offset({5, 30})), 12); });
  table.add("linear_folded", {2, 9, 30}, [](Value x) {
    return (linear(x, weight({21, 30})) - offset({21})) / gain({1, 21}) * 2 + offset({1, 1, 21});
  });
  table.add("linear_not_folded", {9, 30}, [](Value x) { return 1 - dense(x, 9) * gain({9, 1}); });
  for (const Function function : {Function::relu, Function::gelu, Function::tanh}) {
    table.add(fmt::format("linear_fused_{}", static_cast<int>(function)), {2, 150, 37}, [=](Value x) {
      const Value y = dense(x, 37);
      return dense((dense(norm(y), 37) + x.abs()).apply(function), 37) + y;
    });
  }
  table.add("residual_is_the_input", {300, 48},
            [](Value x) { return (dense(x.abs(), 48) + x.abs()).square().sum({1}); });
}

/// Products that are large enough for the paired formats, and for bytes.
void add_wide_products(Table& table) {
  for (const Shape& size : std::vector<Shape>{{2, 64, 384}, {23, 131, 427}, {7, 192, 88}, {5, 1100, 144}}) {
    table.add(fmt::format("wide_{}x{}x{}", size[0], size[1], size[2]), {2, size[0], size[1]},
              [&](Value x) { return dense(x.relu(), size[2]); });
  }
  table.add("wide_fused", {1, 19, 130}, [](Value x) { return (dense(norm(x), 130) + x.abs()).gelu(); });
  // Each row is a multiple of a column, so some sums are as large as any can be.
  table.add("wide_aligned", {1, 128, 1}, [](Value x) {
    const Value w = weight({128, 384});
    return linear(x * w, w);
  });
  table.add("wide_aligned_and_flat", {1, 3, 1}, [](Value x) {
    const Value w = Value(1.0F).broadcast_to({128, 256});
    return linear(x * w.select(0, 0), w);
  });
  table.add("wide_spike", {1, 9, 140},
            [](Value x) { return dense(concat({x, x.slice(2, 0, 1) * 1e4F}, 2), 384); });
  table.add("wide_zeros", {1, 3, 128}, [](Value x) { return linear(x * 0, weight({384, 128})); });
  table.add("wide_tiny_values", {1, 3, 128}, [](Value x) { return linear(x * 1e-9F, weight({384, 128})); });
  table.add("wide_pointwise", {2, 136, 9, 7}, [](Value x) {
    return conv(gct(x.tanh()), 128, 1, {2}) + conv(x.abs(), 128, 1).mean({2, 3}, true);
  });
  table.add("wide_column", {2, 128, 9, 1}, [](Value x) { return conv(x.tanh(), 128, 1, {2}); });
  table.add("wide_window", {1, 13, 7, 9}, [](Value x) { return conv(x, 130, 3, {2, 1}); });
  table.add("wide_window_of_bytes", {2, 128, 6, 5},
            [](Value x) { return conv(gct(x.tanh()), 64, 3, {2, 1}); });
  table.add("wide_in_stretches", {1, 7, 1536}, [](Value x) { return dense(norm(x), 403); });
  table.add("wide_winograd", {1, 128, 7, 8}, [](Value x) { return conv(gct(x.tanh()), 128, 3, {1, 1}); });
  table.add("wide_groups", {1, 16, 4, 5}, [](Value x) { return conv(x, 256, 3, {1, 1, 2}); });
}

void add_attention(Table& table) {
  // Batch, queries, keys, heads, and the key and value widths of a head.
  const std::vector<Shape> sizes{{1, 1, 1, 1, 1, 1},       {4, 3, 3, 1, 4, 5},     {2, 50, 50, 4, 32, 32},
                                 {1, 197, 197, 2, 64, 64}, {2, 1, 77, 3, 72, 7},   {1, 5, 9, 1, 2000, 2000},
                                 {1, 40, 700, 1, 16, 24},  {1, 9, 2100, 1, 3, 17}, {3, 17, 17, 2, 128, 128}};
  for (const Shape& s : sizes) {
    table.add(fmt::format("attention_{}x{}_width_{}", s[1], s[2], s[4]),
              {{s[0], s[1], s[3] * s[4]}, {s[0], s[2], s[3] * s[4]}, {s[0], s[2], s[3] * s[5]}},
              [&](const Values& x) { return Values{attention(x[0] * 2, x[1], x[2], s[3])}; });
  }
  const auto two_blocks = [](Value x) { return norm(encoder_block(encoder_block(x, 2), 3)); };
  table.add("encoder", {2, 23, 48}, two_blocks);
  table.add("encoder_class_token", {2, 23, 48}, [&](Value x) { return two_blocks(x).select(1, 0); });
  table.add("encoder_two_tokens", {2, 23, 48}, [&](Value x) {
    const Value y = two_blocks(x + offset({23, 48}));
    return y.select(1, 3) + y.select(1, 5).softmax();
  });
}

void add_convolutions(Table& table) {
  struct Layer {
    Shape input;
    Index out, kernel;
    ConvOptions options;
  };
  const std::vector<Layer> layers{{{2, 7, 1, 1}, 5, 1},
                                  {{2, 7, 1, 1}, 5, 3, {1, 1}},
                                  {{2, 32, 9, 11}, 70, 1},
                                  {{1, 24, 9, 11}, 16, 1, {2}},
                                  {{2, 3, 45, 39}, 20, 7, {2, 3}},
                                  {{1, 16, 60, 50}, 16, 3, {1, 1}},
                                  {{3, 33, 14, 13}, 18, 3, {2, 1}},
                                  {{2, 3, 16, 24}, 40, 8, {8}},
                                  {{1, 5, 7, 300}, 8, 3},
                                  {{2, 4, 3, 150}, 6, 1, {1, 3}},
                                  {{2, 32, 8, 8}, 32, 3, {1, 1, 8}},
                                  {{1, 21, 8, 8}, 21, 3, {2, 1, 21}},
                                  {{2, 6, 8, 8}, 80, 3, {1, 0, 2}},
                                  {{2, 64, 7, 7}, 96, 3, {1, 1}},
                                  {{1, 40, 29, 30}, 24, 3, {1, 1}}};
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const Layer& layer = layers[i];
    table.add(fmt::format("conv_{}", i), layer.input,
              [&](Value x) { return conv(x, layer.out, layer.kernel, layer.options); });
  }
  table.add("conv_by_winograd", {2, 100, 13, 12}, [](Value x) { return conv(x, 128, 3).gelu(); });
  table.add("conv_by_winograd_fused", {1, 64, 11, 63}, [](Value x) {
    const Value y = conv(gct(x), 64, 3, {1, 1}) * x.mean({2, 3}, true);
    return gct((y + x).relu());
  });
  table.add("conv_by_large_tiles", {1, 52, 25, 27}, [](Value x) {
    return gct((conv(gct(x), 64, 3, {1, 1}) * x.mean({1, 2, 3}, true) + conv(x, 64, 1)).relu());
  });
  table.add("conv_oblong_strided", {2, 6, 11, 12},
            [](Value x) { return conv2d(x, weight({4, 3, 2, 5}), {}, {3, 1, 2}); });
  table.add("conv_oblong", {2, 5, 9, 12},
            [](Value x) { return conv2d(x, weight({6, 5, 2, 5}), {}, {1, 1}); });
  table.add("conv_of_aligned_operands", {1, 64, 3, 3},
            [](Value x) { return conv2d(x.abs() + 9, x.abs() + 9, {}, {1, 1}); });
  table.add("channels_last_throughout", {2, 6, 9, 10}, [](Value x) {
    const Value y = conv(x, 12, 3, {1, 1});
    return conv(concat({y.slice(1, 2, 9), x, y.sum({1}, true)}, 1) - y.mean({1, 2}, true), 5, 1)
        .slice(3, 1, 4);
  });
  table.add("gates_alone", {2, 7, 9, 10}, [](Value x) { return excite(gct(x)); });
  table.add("se_bottleneck", {2, 24, 30, 20}, [](Value x) {
    const Value shortcut = batch_norm(conv(x, 40, 1));
    const Value y = batch_norm(conv(batch_norm(conv(x, 16, 3, {1, 1})).relu(), 40, 1));
    return (excite(y) + shortcut).relu().mean({2, 3});
  });
  table.add("se_basic", {2, 24, 10, 9}, [](Value x) { return (excite(conv(x, 24, 3, {1, 1})) + x).relu(); });
  table.add("gct_chain", {2, 3, 40, 36}, [](Value x) {
    const Value y = max_pool2d(conv(gct(x), 32, 3, {1, 1}).relu(), {3, 2, 1});
    const Value z = conv(gct(conv(gct(y), 20, 1).relu()), 32, 3, {1, 1, 4});
    return conv(gct((z + y).relu()), 9, 1, {2});
  });
}

void add_training(Table& table) {
  for (const Shape& shape : std::vector<Shape>{{3, 5, 4, 7}, {5, 21, 20, 40}, {9, 2, 2, 1100}}) {
    table.add(fmt::format("batch_norm_{}", shape[3]), shape, [](Value x) {
      const Shape channels{x.size(3)};
      return emit_parts(op::BatchNorm{1e-5F}, {x + 7, gain(channels), offset(channels)},
                        {x.shape(), channels, channels})[0];
    });
  }
  // Large enough for the CPU to join their ops, with each kind of broadcasting, and with patches that end
  // unevenly.
  for (const Shape& shape : std::vector<Shape>{{3, 9, 13, 21}, {2, 1, 3, 700}, {2, 40, 30, 1}}) {
    table.add(fmt::format("formulas_{}", shape[3]), shape, [](Value x) {
      const Value centred = x - x.mean({1, 2}, true);
      const Value y = (centred * gain({x.size(3)}) + x.sum({3}, true) * 0.1F).gelu();
      const Value spread = (y * centred).mean({0, 1, 2}) + y.square().sum({1, 2}, true) * 0.01F;
      return y / (spread.abs() + 1) + x.mean({2}, true) * x.mean({0}, true);
    });
  }
  table.add("gated_batch_norm", {3, 8, 9, 20}, [](Value x) {
    const Value y =
        emit_parts(op::BatchNorm{1e-5F}, {x, gain({20}), offset({20})}, {x.shape(), {20}, {20}})[0];
    return (y * y.mean({1, 2}, true).sigmoid() + x).tanh();
  });
  table.add("dropout", {7, 5, 1000}, [](Value x) {
    Trace::current().training.emplace(Trace::Training{Parameter(Tensor(kSeedShape, {5, 77, 2})), 7, 9});
    return drop_path(dropout(x, 0.25F), 0.5F);
  });
  table.add("conv_by_winograd_in_training", {{4, 64, 24, 24}, {64, 64, 3, 3}},
            [](const Values& x) { return Values{conv2d(x[0], x[1], {}, {1, 1})}; });
}

}  // namespace

std::vector<NodeId> sources_of(const Graph& graph) {
  std::vector<NodeId> sources = graph.inputs;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].source && !graph[id].shape.empty() && graph[id].shape != kSeedShape) sources.push_back(id);
  }
  return sources;
}

Graph gradient_of(const Graph& graph) {
  Trace trace;
  const Values results = replay(graph);
  Value total = 0.0F;
  for (const Value y : results) total = total + (y * trace.input(y.shape())).reshape({-1}).sum({0});
  Values sources;
  for (const NodeId id : sources_of(graph)) sources.push_back(trace.add(graph[id]));
  Values outputs;
  for (const std::optional<Value>& gradient : gradients(total, sources)) outputs.push_back(gradient.value());
  return trace.finish(outputs);
}

const std::vector<Case>& cases() {
  static const std::vector<Case> all = [] {
    Table table;
    for (const auto add : {add_movement, add_elementwise, add_reductions, add_linear, add_wide_products,
                           add_attention, add_convolutions, add_training})
      add(table);
    for (const Case& forward : std::vector(table.cases))
      table.cases.push_back({forward.name + "_gradient", gradient_of(forward.graph), true});
    if (const char* wanted = std::getenv("FOVEAL_CASES")) {
      std::erase_if(table.cases,
                    [&](const Case& test) { return fnmatch(wanted, test.name.c_str(), FNM_EXTMATCH) != 0; });
      check(!table.cases.empty(), "no case matches FOVEAL_CASES, which is '{}'", wanted);
    }
    return std::move(table.cases);
  }();
  return all;
}

}  // namespace foveal::test
