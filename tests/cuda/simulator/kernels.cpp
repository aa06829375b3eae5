// What the .cu files define, but for those that run on the threads of threads.h. Tasks run as they are, in
// loops. The reference back end stands in for reduce.cu, and the tensor cores' forward kernels are absent.

#include "backends/cuda/kernels/architecture.h"
#include "backends/cuda/kernels/map.h"
#include "backends/cuda/kernels/training_sums.h"
#include "backends/cuda/queue.h"
#include "backends/reference/backend.h"
#include "backends/reference/evaluation.h"
#include "core/memory.h"
#include "simulator.h"

namespace foveal::cuda {
namespace {

struct LoopAsWarp {
  static constexpr int kLanes = 32;

  void for_each(int width, auto visit) const {
    for (int column = 0; column < width; ++column) visit(column);
  }

  /// In a warp's order, and so with its rounding.
  float fold(int width, auto term, auto combine, float start) const {
    std::vector<float> lanes(kLanes, start);
    for_each(width,
             [&](int column) { lanes[column % kLanes] = combine(lanes[column % kLanes], term(column)); });
    for (int bit = 1; bit < kLanes; bit *= 2) {
      for (int lane = 0; lane < kLanes; lane += 2 * bit)
        lanes[lane] = combine(lanes[lane], lanes[lane + bit]);
    }
    return lanes[0];
  }
};

/// All the threads of a block that share some columns.
template <class Term, class Finish>
struct SweepTask {
  static constexpr int kWidth = Term::kWidth;

  Sweep sweep;
  Term term;
  Finish finish;

  void operator()(int index) const {
    const auto [part, column] = std::div(index, sweep.width);
    Totals<Term> sums{};
    for (int down = 0; down < sweep.depth; ++down) {
      const Totals<Term> own = sweep.walk(term, part / sweep.chunks, part % sweep.chunks, down, column);
      for (int i = 0; i < Term::kSums; ++i) sums.at[i] = sums.at[i].map(Plus(), own.at[i]);
    }
    if constexpr (Term::kSums > 0) {
      for (int offset = 0; offset < kWidth; ++offset) {
        Floats<Term::kSums> of_column;
        for (int i = 0; i < Term::kSums; ++i) of_column[i] = sums.at[i][offset];
        finish(part, column + offset, of_column);
      }
    }
  }
};

struct OnHost {
  template <class Task>
  static void run(const Launch& launch, Index count, const Task& task) {
    simulator::enqueue(stream_of(launch), [=] {
      for (int index = 0; index < count; index += Task::kWidth) task(index);
    });
  }

  template <class Task>
  static void run_rows(const Launch& launch, Index rows, const Task& task) {
    simulator::enqueue(stream_of(launch), [=] {
      for (int row = 0; row < rows; ++row) task(row, LoopAsWarp());
    });
  }

  template <class Term, class Finish = std::nullptr_t>
  static void sweep(const Launch& launch, const Sweep& sweep, const Term& term, const Finish& finish = {}) {
    run(launch, sweep.groups * sweep.chunks * sweep.width, SweepTask<Term, Finish>{sweep, term, finish});
  }
};

void convert(const Array& from, const Array& to, Index count) {
  for (int i = 0; i < count; ++i) to.store(i, from.load<1>(i));
}

}  // namespace

int compiled_architecture() { return 90; }

std::optional<Kernel> compile_map(const Graph& graph, const Node& node) {
  return MapCompiler<OnHost>(graph, node).compile();
}

Kernel compile_epilogue(const Graph& graph, const Node& node, Storage sums) {
  return MapCompiler<OnHost>(graph, node).epilogue(sums);
}

std::optional<Kernel> compile_training(const Graph& graph, const Node& node) {
  return compile_training_tasks<OnHost>(graph, node);
}

Kernel summed_weight_gradient(const Graph& graph, const Node& node) {
  return compile_weight_sums<OnHost>(graph, node);
}

Kernel summed_bias_gradient(const Graph& graph, const Node& node) {
  return compile_bias_sums<OnHost>(graph, node);
}

void run_softmax_gradient(const Launch& launch, const ScoreRows& rows) {
  OnHost::run_rows(launch, rows.rows, SoftmaxGradientTask{rows});
}

Candidate dot_product(const Graph& graph, const Node& node) {
  const auto dot =
      by_dot(graph, node, []<int N, Storage kStorage>() { return &ProductTask::dot<N, kStorage>; });
  const auto run = [dot, bind = ProductBinder(graph, node)](const Launch& launch) {
    const ProductTask task = bind(launch);
    OnHost::run_rows(launch, task.rows, [=](int row, LoopAsWarp) {
      for (int column = 0; column < task.columns; ++column) {
        const float sum = (task.*dot)(row, column, 0, 2) + (task.*dot)(row, column, 1, 2);
        task.epilogue.finish(row, column, Floats<1>{sum});
      }
    });
  };
  return {"dot", {run}};
}

std::optional<Kernel> compile_reduction(const Graph& graph, const Node& node) {
  if (!node.as<op::Sum>() && !node.as<op::Softmax>() && !node.as<op::LayerNorm>()) return std::nullopt;
  std::vector<Shape> shapes(node.inputs.size());
  std::ranges::transform(node.inputs, shapes.begin(), [&](NodeId id) { return graph[id].shape; });
  const auto in_floats = [shapes, shape = node.shape, operands = Operands(graph, node),
                          kernel = reference::make_backend()->compile(graph, node)](const Launch& launch) {
    std::vector<Buffer> floats{allocate_host(float_bytes(shape))};
    Launch widened{.output = floats[0].get()};
    for (int slot = 0; slot < std::ssize(shapes); ++slot) {
      widened.inputs.push_back(floats.emplace_back(allocate_host(float_bytes(shapes[slot]))).get());
      convert(operands.in(launch, slot), {widened.inputs[slot]}, element_count(shapes[slot]));
    }
    kernel.run(widened);
    convert({widened.output}, operands.out(launch), element_count(shape));
  };
  return Kernel{
      [=](const Launch& launch) { simulator::enqueue(stream_of(launch), [=] { in_floats(launch); }); }};
}

void run_softmax(const Launch& launch, Array x, Array out, Index rows, Index width, bool /*log*/) {
  OnHost::run_rows(launch, rows, [=](int row, LoopAsWarp) {
    const int first = row * static_cast<int>(width);
    reference::Row values(width);
    for (int i = 0; i < width; ++i) values[i] = x.load<1>(first + i)[0];
    reference::softmax(values);
    for (int i = 0; i < width; ++i) out.store(first + i, Floats<1>{static_cast<float>(values[i])});
  });
}

std::vector<Candidate> tile_products(const Graph& /*graph*/, const Node& /*node*/) { return {}; }

std::optional<Kernel> flash_attention(const Graph& /*graph*/, const Node& /*node*/) { return std::nullopt; }

}  // namespace foveal::cuda
