#pragma once

#include <memory>

#include "runtime/backend.h"

namespace foveal::reference {

/// Plain loops that accumulate in double: the definition of each op, and the oracle for the other back ends.
std::shared_ptr<Backend> make_backend();

}  // namespace foveal::reference
