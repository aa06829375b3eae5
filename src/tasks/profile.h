#pragma once

#include <functional>
#include <vector>

#include "foveal/measure.h"

namespace foveal {

/// The ops that `work` runs on the calling thread, costliest first. Its plans must outlast the call.
std::vector<OpProfile> profile_ops(const std::function<void()>& work);

}  // namespace foveal
