#pragma once

#include <memory>
#include <string>

#include "runtime/backend.h"

namespace foveal::test {

/// Empty if there is a GPU to run on.
std::string why_no_gpu();

/// The CUDA back end's lowering, storage, indexing and element-wise code, run by loops on the host. The
/// reference stands in for the kernels whose threads work together: attention and the reductions.
std::shared_ptr<Backend> cuda_on_host(int precision);

}  // namespace foveal::test
