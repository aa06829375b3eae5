#include "backends/cpu/winograd.h"

#include <array>

#include "graph/trace.h"

namespace foveal::cpu {
namespace {

using op::Product;

constexpr Index kBlockTiles = 60;

}  // namespace

bool WinogradOperand::suits(const ProductRoutines& routines, const Graph& graph, const Node& node) {
  const Sliding s = sliding_of(graph, node);

  // With few channels the transforms outweigh the saving, and with few pixels reading the larger weight does.
  const Index fewest_channels = routines.element_bytes == sizeof(float) ? 48 : 96;
  const Index shortest_side = routines.element_bytes == 1 ? 7 : 10;
  return !node.constant && s.window == Product::Window{3, 3, 1, s.window.padding} &&
         graph.input(node, Product::weight).constant &&
         std::min(s.channels, s.out_channels) >= fewest_channels && s.channels <= kWinogradMostChannels &&
         s.out_channels % routines.panel_width == 0 && std::min(s.out_height, s.out_width) >= shortest_side;
}

Value WinogradOperand::transform_weight(Value weight, Index panel_width) {
  constexpr float kG[4][3] = {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};
  Tensor both_axes = Tensor::uninitialized({16, 9});
  for (Index place = 0; place < 16; ++place) {
    for (Index tap = 0; tap < 9; ++tap)
      both_axes.data()[place * 9 + tap] = kG[place / 4][tap / 3] * kG[place % 4][tap % 3];
  }
  const Index channels = weight.size(3);
  const Value places = linear(weight.reshape({-1, 9, channels}).permute({0, 2, 1}), literal(both_axes));
  return places.reshape({-1, panel_width, channels, 16}).permute({0, 3, 1, 2}).reshape({-1, channels});
}

WinogradOperand::WinogradOperand(const ProductRoutines& routines, const Graph& graph, const Node& node)
    : routines_(&routines),
      sliding_(sliding_of(graph, node)),
      tiles_across_(divide_up(sliding_.out_width, 2)),
      bands_(Pieces::even(sliding_.out_height, kBlockTiles / tiles_across_ * 2, 2)),
      row_bytes_(padded_stride(sliding_.channels * routines.element_bytes)),
      zeros_(sliding_.channels) {
  const Index tiles = parts() * tiles_across_;
  place_bytes_ = padded_stride(tiles * row_bytes_);
  terms_at_ = tiles * 16 * Index{sizeof(float)};
  rows_at_ = 2 * terms_at_;
  sums_bytes_ = padded_stride(tiles * routines.panel_width * Index{sizeof(float)});
  for (Index tile = 0; tile < tiles; ++tile) row_offsets_.push_back(tile * row_bytes_);
}

void WinogradOperand::pack(const Launch& launch, const Block& block, Index part, std::byte* packed) const {
  if (2 * part >= bands_.length(block.band)) return;
  const Sliding& s = sliding_;
  const float* image = launch.in(Product::x) + block.image * s.pixels() * s.channels;
  const float* gate = launch.in(Product::input_gate);
  const Index top = bands_.begin(block.band) + 2 * part - s.window.padding;
  for (Index across = 0; across < tiles_across_; ++across) {
    std::array<const float*, 16> pixels;
    for (Index place = 0; place < 16; ++place) {
      const Index row = top + place / 4;
      const Index column = 2 * across - s.window.padding + place % 4;
      const bool inside = row >= 0 && row < s.height && column >= 0 && column < s.width;
      pixels[place] = inside ? image + (row * s.width + column) * s.channels : zeros_.data();
    }
    const Index tile = part * tiles_across_ + across;
    routines_->pack_winograd(
        pixels.data(), s.channels, gate != nullptr ? gate + block.image * s.channels : nullptr,
        {packed + rows_at_ + tile * row_bytes_, place_bytes_, reinterpret_cast<float*>(packed) + 16 * tile});
  }
  for (Index place = 0; place < 16 && routines_->find_row_terms != nullptr; ++place) {
    const Multiply job = left_job(packed, place, part * tiles_across_, tiles_across_);
    routines_->find_row_terms(job, const_cast<float*>(job.row_terms));
  }
}

Multiply WinogradOperand::left_job(const std::byte* packed, Index place, Index first, Index tiles) const {
  return {.left = packed + rows_at_ + place * place_bytes_,
          .row_offsets = row_offsets_.data() + first,
          .row_scales = reinterpret_cast<const float*>(packed) + 16 * first + place,
          .scale_stride = 16,
          .row_terms =
              reinterpret_cast<const float*>(packed + terms_at_) + place * std::ssize(row_offsets_) + first,
          .rows = tiles,
          .segment_length = sliding_.channels};
}

void WinogradOperand::multiply(const Launch& /*launch*/, const Block& block, const std::byte* packed,
                               const Multiply& job, std::byte* worker) const {
  const Index panel_bytes = routines_->panel_bytes(1, sliding_.channels);
  for (Index place = 0; place < 16; ++place) {
    Multiply product = left_job(packed, place, 0, divide_up(bands_.length(block.band), 2) * tiles_across_);
    product.panel = job.panel + place * panel_bytes;
    product.columns = job.columns;
    product.prefetch_bytes = place < 15 ? panel_bytes : job.prefetch_bytes;
    product.out = reinterpret_cast<float*>(worker + place * sums_bytes_);
    product.out_stride = job.columns;
    routines_->multiply(product);
  }
  routines_->finish_winograd(reinterpret_cast<const float*>(worker), sums_bytes_ / Index{sizeof(float)},
                             sliding_.out_width, job);
}

}  // namespace foveal::cpu
