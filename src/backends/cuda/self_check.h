#pragma once

#include <memory>

#include "runtime/backend.h"

namespace foveal::cuda {

/// Runs a tiny network on both back ends, and throws if the results differ by more than `precision` explains.
void check_against_cpu(const std::shared_ptr<const Backend>& gpu, const std::shared_ptr<const Backend>& cpu,
                       int precision);

}  // namespace foveal::cuda
