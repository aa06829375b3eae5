#pragma once

#include <memory>

#include "core/isa.h"
#include "runtime/backend.h"

namespace foveal::cpu {

/// Whether this processor adds vectors beside its multiplying pipes, and so gains from paired formats.
bool gains_from_pairing();

/// The tuned CPU path. The processor must support `isa`, and the precision is 32, 16 or 8.
std::shared_ptr<Backend> make_backend(Isa isa, int precision, std::shared_ptr<ThreadPool> pool,
                                      bool pairs = gains_from_pairing());

}  // namespace foveal::cpu
