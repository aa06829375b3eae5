// Sums, softmax and LayerNorm. They compute in float, and add in a fixed order.

#include <algorithm>
#include <bit>

#include "backends/cuda/kernels/kernels.h"
#include "backends/cuda/kernels/launch.cuh"
#include "backends/cuda/kernels/operands.h"
#include "graph/geometry.h"

namespace foveal::cuda {
namespace {

constexpr int kMostThreads = 512;
constexpr int kMostWarps = kMostThreads / kWarp;

int threads_for(Index items) {
  return static_cast<int>(std::min<Index>(round_up(items, kWarp), kMostThreads));
}

/// Gives every thread the combination of all the block's values.
template <class Combine>
__device__ float across_block(float value, Combine combine) {
  __shared__ float of_warp[kMostWarps];
  value = across_lanes(value, combine);
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < blockDim.x / kWarp; ++warp) value = combine(value, of_warp[warp]);
  __syncthreads();
  return value;
}

/// A block works on one row, which stays in the L1 cache from one pass to the next.
struct RowTask {
  Array x, out;
  int width;
  Array gain, bias;
  float eps;
  int rows;
  bool log;

  template <int N, class Term, class Combine>
  __device__ float reduce(float total, Term term, Combine combine) const {
    for (int column = threadIdx.x * N; column < width; column += blockDim.x * N) {
      const Floats<N> values = x.load<N>(blockIdx.x * width + column);
#pragma unroll
      for (int i = 0; i < N; ++i) total = combine(total, term(values[i]));
    }
    return across_block(total, combine);
  }

  template <int N, class Change>
  __device__ void write(Change change) const {
    for (int column = threadIdx.x * N; column < width; column += blockDim.x * N) {
      const int index = blockIdx.x * width + column;
      out.store(index, change(x.load<N>(index), column));
    }
  }
};

template <int N>
__global__ void softmax_kernel(const RowTask row) {
  await_inputs();
  const float largest = row.reduce<N>(-INFINITY, [](float x) { return x; }, Larger());
  const auto weight = [=](float x) { return expf(x - largest); };
  const float total = row.reduce<N>(0, weight, Plus());
  row.write<N>([&](const Floats<N>& values, int) {
    return values.map([&](float x) { return row.log ? x - largest - logf(total) : weight(x) / total; });
  });
}

struct Normalize {
  float mean, scale;
  FOVEAL_SHARED float operator()(float x, float gain, float bias) const {
    return (x - mean) * scale * gain + bias;
  }
};

template <int N>
__global__ void layer_norm_kernel(const RowTask row) {
  await_inputs();
  const float mean = row.reduce<N>(0, [](float x) { return x; }, Plus()) / row.width;
  const float variance =
      row.reduce<N>(0, [=](float x) { return (x - mean) * (x - mean); }, Plus()) / row.width;
  const float scale = rsqrtf(variance + row.eps);
  row.write<N>([&](const Floats<N>& values, int column) {
    return values.map(Normalize{mean, scale}, row.gain.load<N>(column), row.bias.load<N>(column));
  });
}

/// The same for float32 rows of up to kVectors whole vectors a lane. A warp holds one in its registers.
template <int kVectors>
__global__ void warp_layer_norm_kernel(const RowTask task) {
  const int row = blockIdx.x * (blockDim.x / kWarp) + threadIdx.x / kWarp;
  const auto for_vectors = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (const int column = (i * kWarp + threadIdx.x % kWarp) * kVector; column < task.width)
        visit(i, column);
    }
  };
  if (row == 0) {
    for_vectors([&](int, int column) {
      prefetch(task.gain.address(column));
      prefetch(task.bias.address(column));
    });
  }
  await_inputs();
  if (row >= task.rows) return;

  Floats<kVector> x[kVectors]{};
  for_vectors([&](int i, int column) { x[i] = Array{task.x.data}.load<kVector>(row * task.width + column); });
  const auto mean_of = [&](auto term) {
    float total = 0;
    for_vectors([&](int i, int) {
#pragma unroll
      for (int j = 0; j < kVector; ++j) total += term(x[i][j]);
    });
    return across_lanes(total, Plus()) / task.width;
  };
  const float mean = mean_of([](float value) { return value; });
  const float scale =
      rsqrtf(mean_of([=](float value) { return (value - mean) * (value - mean); }) + task.eps);
  for_vectors([&](int i, int column) {
    task.out.store(row * task.width + column,
                   x[i].map(Normalize{mean, scale}, Array{task.gain.data}.load<kVector>(column),
                            Array{task.bias.data}.load<kVector>(column)));
  });
}

/// A block sums `lanes` neighbouring vectors of columns, with its other threads spread along the summed axis.
struct SumTask {
  int middle, inner, lanes;
  Divisor blocks_across;
  Function each;
  float divisor;
  Array x, out;
};

template <int N>
__global__ void sum_kernel(const SumTask task) {
  __shared__ float of_warp[kMostWarps][N][kWarp];
  const auto [outer, across] = task.blocks_across.divide(blockIdx.x);
  const int column = (across * task.lanes + threadIdx.x % task.lanes) * N;
  const int step = blockDim.x / task.lanes;
  await_inputs();

  Floats<N> total{};
  if (column < task.inner) {
    for (int m = threadIdx.x / task.lanes; m < task.middle; m += step)
      total = total.map(Plus(),
                        apply(task.each, task.x.load<N>((outer * task.middle + m) * task.inner + column)));
  }
#pragma unroll
  for (int i = 0; i < N; ++i)
    of_warp[threadIdx.x / kWarp][i][threadIdx.x % kWarp] = across_lanes(total[i], Plus(), task.lanes);
  __syncthreads();
  if (threadIdx.x >= task.lanes || column >= task.inner) return;
  total = {};
  for (int warp = 0; warp < blockDim.x / kWarp; ++warp) {
#pragma unroll
    for (int i = 0; i < N; ++i) total[i] += of_warp[warp][i][threadIdx.x];
  }
  task.out.store(outer * task.inner + column, total.map([&](float sum) { return sum / task.divisor; }));
}

Kernel compile_sum(const Graph& graph, const Node& node, const op::Sum& sum) {
  const Around sizes = around(graph.input(node, 0).shape, sum.begin, sum.end);
  const bool vectors = sizes.inner % kVector == 0;
  const Index columns = vectors ? sizes.inner / kVector : sizes.inner;
  // Wide blocks read whole cache lines, but narrow ones are needed to occupy the GPU with few images.
  int lanes = static_cast<int>(std::min<Index>(std::bit_ceil<std::size_t>(columns), kWarp));
  while (lanes > 1 && sizes.outer * divide_up(columns, lanes) < gpu().multiprocessors) lanes /= 2;
  const Index across = divide_up(columns, lanes);
  const Grid grid{dim3(sizes.outer * across), threads_for(sizes.middle * lanes)};
  const SumTask task{static_cast<int>(sizes.middle),
                     static_cast<int>(sizes.inner),
                     lanes,
                     across,
                     sum.each,
                     sum.mean ? static_cast<float>(sizes.middle) : 1};
  return {[=, operands = Operands(graph, node)](const Launch& launch) {
    SumTask bound = task;
    bound.x = operands.in(launch, 0);
    bound.out = operands.out(launch);
    start(vectors ? sum_kernel<kVector> : sum_kernel<1>, launch, grid, bound);
  }};
}

using RowKernel = void (*)(RowTask);

void run_rows(RowKernel by_vector, RowKernel by_element, const Launch& launch, Index rows,
              const RowTask& task) {
  const bool vectors = task.width % kVector == 0;
  start(vectors ? by_vector : by_element, launch, {dim3(rows), threads_for(divide_up(task.width, kVector))},
        task);
}

}  // namespace

void run_softmax(const Launch& launch, Array x, Array out, Index rows, Index width, bool log) {
  run_rows(softmax_kernel<kVector>, softmax_kernel<1>, launch, rows,
           {.x = x, .out = out, .width = static_cast<int>(width), .log = log});
}

std::optional<Kernel> compile_reduction(const Graph& graph, const Node& node) {
  if (const auto* sum = node.as<op::Sum>()) return compile_sum(graph, node, *sum);
  const auto* softmax = node.as<op::Softmax>();
  const auto* norm = node.as<op::LayerNorm>();
  if (softmax == nullptr && norm == nullptr) return std::nullopt;

  const Operands operands(graph, node);
  const auto width = static_cast<int>(node.shape.back());
  const Index rows = element_count(node.shape) / width;
  if (softmax != nullptr) {
    return Kernel{[=, log = softmax->log](const Launch& launch) {
      run_softmax(launch, operands.in(launch, 0), operands.out(launch), rows, width, log);
    }};
  }
  return Kernel{[=, eps = norm->eps](const Launch& launch) {
    constexpr int kVectors = 4;
    constexpr int kWarps = 2;
    const RowTask task{operands.in(launch, 0), operands.out(launch),   width,
                       operands.in(launch, 1), operands.in(launch, 2), eps,
                       static_cast<int>(rows)};
    const bool floats = !task.x.half() && !task.gain.half() && !task.bias.half();
    if (floats && width % kVector == 0 && width <= kVectors * kWarp * kVector) {
      start(warp_layer_norm_kernel<kVectors>, launch, {dim3(divide_up(rows, kWarps)), kWarps * kWarp}, task);
    } else {
      run_rows(layer_norm_kernel<kVector>, layer_norm_kernel<1>, launch, rows, task);
    }
  }};
}

}  // namespace foveal::cuda
