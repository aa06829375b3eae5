#pragma once

namespace foveal::cuda {

/// What the kernels that the current device would run were compiled for: 90 for compute capability 9.0. It is
/// below the device's own where the driver has to translate an older architecture's PTX.
int compiled_architecture();

}  // namespace foveal::cuda
