#pragma once

#include <memory>
#include <optional>

#include "runtime/backend.h"

namespace foveal::cuda {

/// Throws if there is no GPU to run on. Tests give `candidate` to reach every kernel: each node then takes
/// that one of its candidates, counting round, instead of the fastest.
std::shared_ptr<Backend> make_backend(int precision, std::shared_ptr<ThreadPool> pool,
                                      std::optional<int> candidate = {});

}  // namespace foveal::cuda
