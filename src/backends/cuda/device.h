#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <type_traits>

#include "runtime/backend.h"

/// Calls a function of the CUDA runtime for gpu(), and throws an Error that names it if it fails.
#define FOVEAL_CUDA_CALL(function, ...) \
  (::foveal::cuda::use_gpu(), ::foveal::cuda::check_status(function(__VA_ARGS__), #function))

namespace foveal::cuda {

void check_status(cudaError_t status, const char* call);

/// Owns a handle of the runtime or of a library.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

struct Gpu {
  int index;
  std::string name;
  int multiprocessors;
  /// Code for sm_90 or later runs: blocks form clusters, and a kernel can start before the last has ended.
  bool hopper;
};

/// The first visible device, or under a launcher the one that this rank's place on its machine picks. Throws,
/// saying what is missing, if there is none that this build can use.
const Gpu& gpu();

/// Makes gpu() the calling thread's device. Each thread has its own, which starts as the first and which
/// other libraries may change, so this comes before every call.
void use_gpu();

/// Takes over a handle that was made on gpu().
template <class T>
std::shared_ptr<T> own(T* handle, cudaError_t (*destroy)(T*)) {
  return {handle, [destroy, device = gpu().index](T* owned) {
            cudaSetDevice(device);
            destroy(owned);
          }};
}

Buffer allocate_device(std::size_t bytes);
/// Host memory that the GPU can copy from and to without the driver's help.
Buffer allocate_pinned(std::size_t bytes);

/// Held to record a CUDA graph, and to free memory: that waits for the whole device, and could spoil a
/// recording.
std::recursive_mutex& recording_mutex();

}  // namespace foveal::cuda
