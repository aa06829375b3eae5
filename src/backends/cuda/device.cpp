#include "backends/cuda/device.h"

#include "backends/cuda/kernels/architecture.h"
#include "core/coded_check.h"
#include "core/launcher.h"

namespace foveal::cuda {
namespace {

constexpr std::size_t kMiB = 1 << 20;

Gpu find_gpu() {
  int driver = 0;
  check_status(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  check(driver != 0, "no NVIDIA driver is installed, so there is no GPU to run on; use the CPU instead");
  check(driver / 1000 >= CUDART_VERSION / 1000,
        "the NVIDIA driver supports CUDA {}.{}, but this build of Foveal needs CUDA {}; update the driver",
        driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);

  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  check(status != cudaErrorNoDevice, "no NVIDIA GPU is visible; see nvidia-smi and CUDA_VISIBLE_DEVICES");
  check_status(status, "cudaGetDeviceCount");

  const int index = placement().local_rank % count;
  cudaDeviceProp properties{};
  check_status(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  const std::string name = properties.name;
  check(properties.major >= 8, "the {} has compute capability {}.{}, but Foveal needs 8.0 or later", name,
        properties.major, properties.minor);
  check_status(cudaSetDevice(index), "cudaSetDevice");
  return {index, name, properties.multiProcessorCount, compiled_architecture() >= 90};
}

template <cudaError_t (*kRelease)(void*)>
Buffer own_memory(void* memory) {
  return std::static_pointer_cast<std::byte>(own<void>(memory, [](void* address) {
    const std::scoped_lock lock(recording_mutex());
    return kRelease(address);
  }));
}

}  // namespace

void check_status(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or a library would later take this error for its own.
  if (status == cudaErrorMemoryAllocation)
    fail_as(std::errc::not_enough_memory, "CUDA: {} ran out of memory; see nvidia-smi", call);
  fail("CUDA: {} failed: {}", call, cudaGetErrorString(status));
}

const Gpu& gpu() {
  static const Gpu found = find_gpu();
  return found;
}

void use_gpu() { check_status(cudaSetDevice(gpu().index), "cudaSetDevice"); }

Buffer allocate_device(std::size_t bytes) {
  use_gpu();
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    std::size_t free = 0;
    std::size_t total = 0;
    FOVEAL_CUDA_CALL(cudaMemGetInfo, &free, &total);
    fail_as(std::errc::not_enough_memory,
            "the {} is out of memory: {} MiB more are needed, and {} of {} MiB are free; try a smaller batch",
            gpu().name, (bytes + kMiB - 1) / kMiB, free / kMiB, total / kMiB);
  }
  check_status(status, "cudaMalloc");
  return own_memory<cudaFree>(memory);
}

Buffer allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  FOVEAL_CUDA_CALL(cudaMallocHost, &memory, bytes);
  return own_memory<cudaFreeHost>(memory);
}

std::recursive_mutex& recording_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

}  // namespace foveal::cuda
