#pragma once

#include <vector>

#include "backends/cpu/left_operand.h"

namespace foveal::cpu {

/// A 3×3 convolution by Winograd's F(2×2, 3×3) (Lavin and Gray, 2016), with 16 multiplications in place
/// of 36.
///
/// A 2×2 tile of the result is Aᵀ [(G w Gᵀ) ⊙ (Bᵀ d B)] A, for the 4×4 pixels d under it. Summed over the
/// input channels, each of the 16 places of ⊙ is a matrix product with a row for each tile. The transforms
/// only add and halve, so the rounding errors stay near those of the direct sum.
///
/// It stands in for a LeftOperand. A block is a band of whole rows of tiles.
class WinogradOperand {
 public:
  /// Whether the transforms pay for a Product, before or after its weight is packed.
  static bool suits(const ProductRoutines& routines, const Graph& graph, const Node& node);
  /// G w Gᵀ as a matrix, whose rows are for each panel of outputs the 16 places in turn.
  static Value transform_weight(Value weight, Index panel_width);

  WinogradOperand(const ProductRoutines& routines, const Graph& graph, const Node& node);

  Index blocks() const { return sliding_.batch * bands(); }
  Index bands() const { return bands_.count(); }
  Block block(Index index) const { return band_of(sliding_, bands_, index); }

  Index block_bytes() const { return rows_at_ + 16 * place_bytes_; }
  Index parts() const { return bands_.size / 2; }
  void pack(const Launch& launch, const Block& block, Index part, std::byte* packed) const;

  static constexpr Index kPanelsPerColumn = 16;
  Index worker_bytes() const { return 16 * sums_bytes_; }
  void multiply(const Launch& launch, const Block& block, const std::byte* packed, const Multiply& job,
                std::byte* worker) const;

 private:
  /// A job with only its left operand, which is one place of some tiles.
  Multiply left_job(const std::byte* packed, Index place, Index first, Index tiles) const;

  const ProductRoutines* routines_;
  Sliding sliding_;
  Index tiles_across_;
  /// Output rows, of one image.
  Pieces bands_;
  /// A packed block is its scales as [tile, place], then its terms and its rows, each as [place, tile].
  Index row_bytes_, place_bytes_, terms_at_, rows_at_;
  /// Of one place's products.
  Index sums_bytes_;
  std::vector<Index> row_offsets_;
  /// A pixel of padding.
  std::vector<float> zeros_;
};

}  // namespace foveal::cpu
