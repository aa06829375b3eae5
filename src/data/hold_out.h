#pragma once

#include <cstdint>

#include "data/labelled_set.h"

namespace foveal {

/// Moves a random `fraction` of each class's examples to the validation split. A class of one or two gives
/// none; any other gives at least one and keeps at least one. With several labels, an example counts under
/// its rarest.
void hold_out(LabelledSet& set, double fraction, std::uint64_t seed);

}  // namespace foveal
