#include "backends/cpu/winograd.h"

#include <array>

#include "graph/trace.h"

namespace foveal::cpu {
namespace {

using op::Product;

/// A block's tiles times their places.
constexpr Index kBlockRows = 1300;
constexpr Index kWidestPanel = 64;
/// Of a whole batch, to repay transforming a weight in each run.
constexpr Index kFewestTrainedPixels = 2048;

/// Evaluates the kernel's polynomial at each point and at infinity. It also divides by what Bᵀ leaves.
std::vector<std::array<double, 3>> matrix_g(Index side) {
  const auto [a, b] = kWinogradPoints;
  const auto points = side == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, a, -a, b, -b};
  std::vector<std::array<double, 3>> rows;
  for (const double point : points) {
    double product = 1;
    for (const double other : points) product *= other == point ? 1 : point - other;
    rows.push_back({1 / product, point / product, point * point / product});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

}  // namespace

Index WinogradOperand::best_side(const Graph& graph, const Node& node, int precision) {
  const Sliding s = sliding_of(graph, node);
  if (node.constant || s.window != Product::Window{3, 3, 1, s.window.padding} ||
      s.out_channels % kWidestPanel != 0)
    return 0;
  if (!graph.input(node, Product::weight).constant && s.batch * s.out_pixels() < kFewestTrainedPixels)
    return 0;
  // With few channels the transforms outweigh the saving, and with few pixels reading the larger weight does.
  const auto pays = [&](Index side, Index fewest_channels, Index fewest_pixels) {
    return s.channels >= fewest_channels && s.channels * (side + 2) * (side + 2) <= kWinogradMostValues &&
           std::min(s.out_height, s.out_width) >= fewest_pixels;
  };
  if (precision != 8 && pays(4, 48, 24)) return 4;
  return pays(2, precision == 32 ? 48 : 96, 8) ? 2 : 0;
}

Value WinogradOperand::transform_weight(Value weight, Index side, Index panel_width) {
  const auto g = matrix_g(side);
  const Index width = side + 2;
  const Index count = width * width;
  Tensor both_axes = Tensor::uninitialized({count, 9});
  for (Index place = 0; place < count; ++place) {
    for (Index tap = 0; tap < 9; ++tap)
      both_axes.data()[place * 9 + tap] =
          static_cast<float>(g[place / width][tap / 3] * g[place % width][tap % 3]);
  }
  const Index channels = weight.size(3);
  const Value places = linear(weight.reshape({-1, 9, channels}).permute({0, 2, 1}), literal(both_axes));
  return places.reshape({-1, panel_width, channels, count}).permute({0, 3, 1, 2}).reshape({-1, channels});
}

WinogradOperand::WinogradOperand(const ProductRoutines& routines, const Graph& graph, const Node& node,
                                 bool /*shared*/)
    : routines_(&routines),
      sliding_(sliding_of(graph, node)),
      side_(graph.input(node, Product::weight).as<op::PackWeight>()->winograd),
      places_((side_ + 2) * (side_ + 2)),
      tiles_across_(divide_up(sliding_.out_width, side_)),
      bands_(Pieces::even(sliding_.out_height, kBlockRows / places_ / tiles_across_ * side_, side_)),
      row_bytes_(padded_stride(sliding_.channels * routines.element_bytes)),
      zeros_(sliding_.channels) {
  const Index tiles = parts() * tiles_across_;
  place_bytes_ = padded_stride(tiles * row_bytes_);
  terms_at_ = tiles * places_ * Index{sizeof(float)};
  rows_at_ = 2 * terms_at_;
  sums_bytes_ = padded_stride(tiles * kMostPanels * routines.panel_width * Index{sizeof(float)});
  for (Index tile = 0; tile < tiles; ++tile) row_offsets_.push_back(tile * row_bytes_);
}

void WinogradOperand::pack(const Launch& launch, const Block& block, Index part, std::byte* packed) const {
  if (side_ * part >= bands_.length(block.band)) return;
  const Sliding& s = sliding_;
  const float* image = launch.in(Product::x) + block.image * s.pixels() * s.channels;
  const float* gate = launch.in(Product::input_gate);
  const Index top = bands_.begin(block.band) + side_ * part - s.window.padding;
  for (Index across = 0; across < tiles_across_; ++across) {
    std::array<const float*, 36> pixels;
    for (Index place = 0; place < places_; ++place) {
      const Index row = top + place / (side_ + 2);
      const Index column = side_ * across - s.window.padding + place % (side_ + 2);
      const bool inside = row >= 0 && row < s.height && column >= 0 && column < s.width;
      pixels[place] = inside ? image + (row * s.width + column) * s.channels : zeros_.data();
    }
    const Index tile = part * tiles_across_ + across;
    routines_->pack_winograd(side_, pixels.data(), s.channels,
                             gate != nullptr ? gate + block.image * s.channels : nullptr,
                             {packed + rows_at_ + tile * row_bytes_, place_bytes_,
                              reinterpret_cast<float*>(packed) + places_ * tile});
  }
  for (Index place = 0; place < places_ && routines_->find_row_terms != nullptr; ++place) {
    const Multiply job = left_job(packed, place, part * tiles_across_, tiles_across_);
    routines_->find_row_terms(job, const_cast<float*>(job.row_terms));
  }
}

Multiply WinogradOperand::left_job(const std::byte* packed, Index place, Index first, Index tiles) const {
  return {.left = packed + rows_at_ + place * place_bytes_,
          .row_offsets = row_offsets_.data() + first,
          .row_scales = reinterpret_cast<const float*>(packed) + places_ * first + place,
          .scale_stride = places_,
          .row_terms =
              reinterpret_cast<const float*>(packed + terms_at_) + place * std::ssize(row_offsets_) + first,
          .rows = tiles,
          .segment_length = sliding_.channels};
}

void WinogradOperand::multiply(const Launch& /*launch*/, const Block& block, const std::byte* packed,
                               const Multiply& job, std::byte* worker) const {
  const Index panel_bytes = routines_->panel_bytes(1, sliding_.channels);
  for (Index place = 0; place < places_; ++place) {
    Multiply product =
        left_job(packed, place, 0, divide_up(bands_.length(block.band), side_) * tiles_across_);
    product.panel = job.panel + place * panel_bytes;
    product.next = place + 1 < places_ ? product.panel + panel_bytes : job.next;
    product.columns = job.columns;
    product.panel_stride = job.panel_stride;
    product.out = reinterpret_cast<float*>(worker + place * sums_bytes_);
    product.out_stride = job.columns;
    routines_->multiply(product);
  }
  routines_->finish_winograd(side_, reinterpret_cast<const float*>(worker),
                             sums_bytes_ / Index{sizeof(float)}, sliding_.out_width, job);
}

}  // namespace foveal::cpu
