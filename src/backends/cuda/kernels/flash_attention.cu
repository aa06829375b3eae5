// Attention whose scores never leave the registers: each warp takes 16 queries through the keys, a chunk at a
// time, and rescales what it has summed whenever a larger score turns up.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/cuda/kernels/kernels.h"
#include "backends/cuda/kernels/operands.h"
#include "backends/cuda/kernels/tensor_cores.cuh"
#include "graph/geometry.h"

namespace foveal::cuda {
namespace {

constexpr int kThreads = 128;
/// The queries of a block, and the keys of a chunk.
constexpr int kChunk = 64;
constexpr int kChunkSquares = kChunk / 16;

/// The queries, keys or values of all images and heads.
struct Tokens {
  Array array;
  int count, stride, first_column, width;
};

struct AttentionTask {
  Tokens q, k, v;
  Divisor heads, query_chunks;
  /// Turns a score into a power of two.
  float scale;
  Array out;
};

__device__ float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Narrower heads are padded with zeros to kWidth.
template <int kWidth>
class Head {
 public:
  using Matrix = SharedMatrix<kWidth / kVector>;
  static constexpr int kMatrixBytes = kChunk * Matrix::kRowBytes;
  static constexpr int kSharedBytes = 5 * kMatrixBytes;  // The queries, and two chunks of keys and values.

  __device__ explicit Head(const AttentionTask& task) : t_(task) {
    const auto [rest, chunk] = t_.query_chunks.divide(blockIdx.x);
    const auto [image, head] = t_.heads.divide(rest);
    image_ = image;
    head_ = head;
    first_query_ = chunk * kChunk;
  }

  __device__ void run() {
    const int chunks = (t_.k.count + kChunk - 1) / kChunk;
    const bool active = first_query_ + warp_row() < t_.q.count;
    await_inputs();
    fill(queries(), t_.q, first_query_);
    fill_chunk(0);
    for (int chunk = 0; chunk < chunks; ++chunk) {
      await_fills<0>();
      if (chunk + 1 < chunks) fill_chunk(chunk + 1);
      if (!active) continue;
      if (const int keys = t_.k.count - chunk * kChunk; keys >= kChunk) {
        attend(chunk, kChunk);
      } else {
        attend(chunk, keys);
      }
    }
    if (active) store();
  }

 private:
  static constexpr int kSquares = kWidth / 16;

  __device__ static int warp_row() { return threadIdx.x / kWarp * 16; }
  __device__ static Matrix queries() { return {shared_address()}; }
  __device__ static Matrix keys(int chunk) { return {shared_address() + (1 + chunk % 2) * kMatrixBytes}; }
  __device__ static Matrix values(int chunk) { return {shared_address() + (3 + chunk % 2) * kMatrixBytes}; }

  __device__ void fill(const Matrix& matrix, const Tokens& tokens, int first) const {
    constexpr int kVectors = kWidth / kVector;
    const int vector = threadIdx.x % kVectors;
    const int column = tokens.first_column + head_ * tokens.width + vector * kVector;
#pragma unroll
    for (int i = 0; i < kChunk * kVectors / kThreads; ++i) {
      const int row = threadIdx.x / kVectors + i * (kThreads / kVectors);
      const bool exists = first + row < tokens.count && vector * kVector < tokens.width;
      matrix.fill(row, vector, tokens.array,
                  exists ? (image_ * tokens.count + first + row) * tokens.stride + column : -1);
    }
  }

  __device__ void fill_chunk(int chunk) const {
    fill(keys(chunk), t_.k, chunk * kChunk);
    fill(values(chunk), t_.v, chunk * kChunk);
    commit_fills();
  }

  __device__ __forceinline__ void attend(int chunk, int count) {
    Square scores[kChunkSquares]{};
    std::uint32_t left[4];
    std::uint32_t right[4];
#pragma unroll
    for (int step = 0; step < kSquares; ++step) {
      queries().load_left(left, warp_row(), step);
#pragma unroll
      for (int j = 0; j < kChunkSquares; ++j) {
        if (16 * j >= count) break;
        keys(chunk).load_right(right, 16 * j, step);
        scores[j].add_product(left, right);
      }
    }
    weigh(scores, count, 0);
    weigh(scores, count, 1);
#pragma unroll
    for (int j = 0; j < kChunkSquares; ++j) {
      if (16 * j >= count) break;
      scores[j].to_left(left);
#pragma unroll
      for (int step = 0; step < kSquares; ++step) {
        values(chunk).load_right_transposed(right, 16 * j, step);
        sums_[step].add_product(left, right);
      }
    }
  }

  /// Calls visit(value, column) for this lane's elements in one of its two rows.
  template <int kCount, class Visit>
  __device__ static void for_row(Square (&squares)[kCount], int row, Visit visit) {
#pragma unroll
    for (int n = 0; n < 4 * kCount; ++n) {
      const int half = n / 2 % 2;
      const int i = 2 * row + n % 2;
      visit(squares[n / 4].at[half][i], n / 4 * 16 + Square::column(half, i));
    }
  }

  /// Turns a row of scores into weights relative to the largest score so far.
  __device__ __forceinline__ void weigh(Square (&scores)[kChunkSquares], int count, int row) {
    float largest = largest_[row];
    for_row(scores, row, [&](float& score, int key) {
      if (count < kChunk && key >= count) score = -INFINITY;
      largest = fmaxf(largest, score);
    });
    largest = across_lanes(largest, Larger(), 1, 4);
    const float shrink = power_of_two((largest_[row] - largest) * t_.scale);
    largest_[row] = largest;
    total_[row] *= shrink;
    for_row(sums_, row, [&](float& sum, int) { sum *= shrink; });
    for_row(scores, row,
            [&](float& score, int) { total_[row] += score = power_of_two((score - largest) * t_.scale); });
  }

  __device__ void store() const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float scale = 1 / across_lanes(total_[row], Plus(), 1, 4);
      const int query = first_query_ + warp_row() + Square::row(2 * row);
      const int first = ((image_ * t_.q.count + query) * t_.heads.value() + head_) * t_.v.width;
#pragma unroll
      for (int n = 0; n < 2 * kSquares; ++n) {
        const int column = n / 2 * 16 + Square::column(n % 2, 0);
        if (query >= t_.q.count || column >= t_.v.width) continue;
        const float(&sums)[4] = sums_[n / 2].at[n % 2];
        const float2 pair{sums[2 * row] * scale, sums[2 * row + 1] * scale};
        if (t_.out.half()) {
          *reinterpret_cast<__half2*>(t_.out.address(first + column)) = __float22half2_rn(pair);
        } else {
          *reinterpret_cast<float2*>(t_.out.address(first + column)) = pair;
        }
      }
    }
  }

  const AttentionTask& t_;
  int image_, head_, first_query_;
  Square sums_[kSquares]{};
  float largest_[2]{-INFINITY, -INFINITY};
  float total_[2]{};
};

template <int kWidth>
__global__ void __launch_bounds__(kThreads, 256 / kWidth)
    attention_kernel(const __grid_constant__ AttentionTask task) {
  Head<kWidth>(task).run();
}

template <int kWidth>
Kernel compile(const AttentionSizes& s, const Operands& operands) {
  allow_shared_bytes(attention_kernel<kWidth>, Head<kWidth>::kSharedBytes);
  const Index chunks = divide_up(s.queries, kChunk);
  const Grid grid{dim3(s.batch * s.heads * chunks), kThreads, Head<kWidth>::kSharedBytes};
  const auto scale = static_cast<float>(std::numbers::log2e / std::sqrt(static_cast<double>(s.key_width)));
  return {[=](const Launch& launch) {
    const auto tokens = [&](int slot, Index count, Index width) {
      return Tokens{operands.in(launch, slot), static_cast<int>(count), static_cast<int>(s.stride[slot]),
                    static_cast<int>(s.first_column[slot]), static_cast<int>(width)};
    };
    start(attention_kernel<kWidth>, launch, grid,
          AttentionTask{tokens(0, s.queries, s.key_width), tokens(1, s.keys, s.key_width),
                        tokens(2, s.keys, s.value_width), s.heads, chunks, scale, operands.out(launch)});
  }};
}

}  // namespace

std::optional<Kernel> flash_attention(const Graph& graph, const Node& node) {
  const AttentionSizes s = attention_sizes_of(graph, node);
  const Index width = std::max(s.key_width, s.value_width);
  Index offsets = s.key_width | s.value_width;
  for (int slot = 0; slot < 3; ++slot) offsets |= s.stride[slot] | s.first_column[slot];
  if (graph.input(node, 0).storage != Storage::float16 || offsets % kVector != 0 || width > 128)
    return std::nullopt;
  return width <= 64 ? compile<64>(s, Operands(graph, node)) : compile<128>(s, Operands(graph, node));
}

}  // namespace foveal::cuda
