#pragma once

#include <string_view>

#include "graph/op.h"

/// Ops on feature maps work channels-last, between two permutes that a pass cancels against those of their
/// neighbours.
namespace foveal {

inline Value channels_last(Value x) { return x.permute({0, 2, 3, 1}); }
inline Value channels_first(Value x) { return x.permute({0, 3, 1, 2}); }

/// The channels-last shape of the result of sliding `window` over a channels-first x. Throws in the name of
/// the op if it does not fit.
Shape slide(std::string_view op, Value x, const op::Product::Window& window, Index channels, bool ceil_mode);

}  // namespace foveal
