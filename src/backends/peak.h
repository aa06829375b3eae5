#pragma once

#include "foveal/options.h"

namespace foveal {

/// The operations a second, two to a multiply-add, that the threads reach together in a bare loop of the
/// precision's dot instruction. Takes about a third of a second. 0 for a GPU.
double measure_peak(const Options& options);

}  // namespace foveal
