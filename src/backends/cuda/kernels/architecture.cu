#include "backends/cuda/kernels/architecture.h"

#include "backends/cuda/device.h"

namespace foveal::cuda {
namespace {

__global__ void any_kernel() {}

}  // namespace

int compiled_architecture() {
  cudaFuncAttributes attributes{};
  check_status(cudaFuncGetAttributes(&attributes, any_kernel), "cudaFuncGetAttributes");
  return attributes.ptxVersion;
}

}  // namespace foveal::cuda
