#pragma once

#include <memory>

#include "foveal/options.h"
#include "runtime/constants.h"

namespace foveal {

/// The back end that these options ask for, with its constants. Equal options share one while it is in use.
std::shared_ptr<ConstantStore> select_backend(const Options& options);

}  // namespace foveal
