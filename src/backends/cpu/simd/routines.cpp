#include "backends/cpu/routines.h"

#include "backends/cpu/simd/pack.h"
#include "backends/cpu/simd/peak.h"
#include "backends/cpu/simd/rows.h"
#include "backends/cpu/simd/tile.h"
#include "backends/cpu/simd/training.h"
#include "backends/cpu/simd/winograd.h"

namespace foveal::cpu::FOVEAL_ISA {

template <class Dot>
constexpr ProductRoutines kProduct{.format = Dot::kName,
                                   .element_bytes = sizeof(typename Dot::Element),
                                   .lanes = kLanes,
                                   .tile_rows = Dot::kRows,
                                   .panel_width = kPanelWidth<Dot>,
                                   .panel_bytes = panel_bytes<Dot>,
                                   .pack_transposed = pack_transposed<Dot>,
                                   .pack_panel = pack_panel<Dot>,
                                   .pack_rows = pack_rows<Dot>,
                                   .pack_band = pack_band<Dot>,
                                   .pack_softmax = pack_softmax<Dot>,
                                   .multiply = multiply<Dot>,
                                   .saturate = saturate<Dot>,
                                   .pack_winograd = pack_winograd<Dot>,
                                   .finish_winograd = finish_winograd};

constinit const Routines kRoutines{.float32 = kProduct<Float32>,
                                   .int16 = kProduct<Int16>,
                                   .apply = apply,
                                   .arithmetic = arithmetic,
                                   .sum = sum,
                                   .sum_columns = sum_columns,
                                   .softmax = softmax,
                                   .log_softmax = log_softmax,
                                   .layer_norm = layer_norm,
                                   .pool = pool,
                                   .unary_gradient = unary_gradient,
                                   .softmax_gradient = softmax_gradient,
                                   .layer_norm_gradient = layer_norm_gradient,
                                   .add_moments = add_moments,
                                   .map_channels = map_channels,
                                   .pool_gradient = pool_gradient,
                                   .descend = descend};

}  // namespace foveal::cpu::FOVEAL_ISA
