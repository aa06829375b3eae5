#pragma once

#include <memory>

#include "core/isa.h"
#include "runtime/backend.h"

namespace foveal::cpu {

/// The tuned CPU path. The processor must support `isa`, and the precision is 32 or 16.
std::shared_ptr<Backend> make_backend(Isa isa, int precision, std::shared_ptr<ThreadPool> pool);

}  // namespace foveal::cpu
