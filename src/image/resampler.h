#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/isa.h"
#include "image/taps.h"

namespace foveal {

/// Gives the next row of a picture, valid until the following call.
using RowSource = std::function<const std::uint8_t*()>;

/// Samples are rounded to 8 bits between the two passes, so their order shows in the result.
enum class FirstPass { horizontal, vertical };

/// Resamples interleaved rows as they arrive, holding a few dozen of them. Takes rows up to the last one that
/// `vertical` reaches, and returns [vertical.outputs(), horizontal.outputs(), channels].
std::vector<std::uint8_t> resample(const RowSource& next_row, Index channels, Taps horizontal, Taps vertical,
                                   FirstPass first, Isa isa);

}  // namespace foveal
